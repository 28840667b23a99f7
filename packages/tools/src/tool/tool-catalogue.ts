import type { Call, OperationSpec } from '../../../core/src/internal.js';
import type { Plan } from '../../../durable/src/index.js';
import {
  invokeMethod,
  programmingFailure,
  type Task,
  type TaskFailure,
  taskJob,
} from '../../../durable/src/internal.js';
import { ApplicationException, ConfigurationError, ValidationException } from '../../../errors/src/index.js';
import { classifyFully, nestStatusOf, recogniseControlFlow } from '../../../errors/src/internal.js';
import { jobsFeature } from '../../../jobs/src/internal.js';
import { STANDARD_ERRORS } from '../../../nest/src/index.js';
import type { FailureReporter, FeatureContext, ProvidedMethod } from '../../../nest/src/internal.js';
import { nearestName } from '../../../options/src/internal.js';
import { checkInput, type InputSchema, type ObjectSchema } from './input-schema.js';
import { modelErrorOf } from './model-error.js';
import { ToolExecutionException } from './tool-execution.exception.js';
import type { ParsedTool } from './tool.settings.js';

/** What `@Tool` makes of a method's decorators. */
export interface ToolSpec extends OperationSpec {
  readonly tool?: Pick<ToolTask, 'description' | 'input' | 'callbackWithinMs' | 'queue'> & {
    readonly id: string;
  };
}

export interface ToolTask extends Task {
  readonly description: string | undefined;
  readonly input: InputSchema | undefined;
}

/** A tool as a model is told of it. */
export interface ToolDescription {
  readonly id: string;
  readonly description: string | undefined;
  readonly inputSchema: ObjectSchema;
}

/** An id may come from a model, so a wrong one is bad input and no bug. */
export function findTool(tools: ReadonlyMap<string, ToolTask>, id: string, step?: string): ToolTask {
  const tool = tools.get(id);
  if (tool) return tool;
  const asked = String(id).slice(0, 100);
  const nearest = nearestName(asked, tools.keys());
  const hint = nearest ? `; use "${nearest}"` : '';
  const opening = step === undefined ? 'There' : `In step ${JSON.stringify(step.slice(0, 100))}, there`;
  const message = `${opening} is no tool named ${JSON.stringify(asked)}${hint}`;
  throw new ApplicationException('UNKNOWN_TOOL', message, { status: 404 });
}

export async function callTool(tool: ToolTask, input: unknown, signal?: AbortSignal): Promise<unknown> {
  const ending = await tool.invoke([input], { signal });
  if (!ending.ok) throw ending.error;
  return ending.result;
}

export function lookUp<Found>(
  known: ReadonlyMap<string, Found>,
  noun: string,
  name: string,
  place: string,
): Found {
  const found = known.get(name);
  if (found !== undefined) return found;
  const nearest = nearestName(String(name), known.keys());
  const fix = nearest
    ? `use "${nearest}"`
    : `the ${noun}s are ${[...known.keys()].slice(0, 20).join(', ') || 'none so far'}`;
  throw new ConfigurationError(`${place}: there is no ${noun} named ${JSON.stringify(name)}; ${fix}.`);
}

/** One app's tools and plans, from however many times the module was registered. */
export class ToolCatalogue {
  readonly settings = new Map<string, ParsedTool>();
  readonly plans = new Map<string, (input: never) => Plan>();
  tools: ReadonlyMap<string, ToolTask> | undefined;

  /** Finds the tools among the app's methods. */
  load(app: FeatureContext): ReadonlyMap<string, ToolTask> {
    const tools = new Map<string, ToolTask>();
    const jobs = app.get(jobsFeature);
    for (const provided of app.binder.providedMethods()) {
      const task = toolOf(provided, app.reporter);
      if (!task) continue;
      const place = `@Tool "${task.name}" on ${provided.operation.name}`;
      if (tools.has(task.name))
        throw new ConfigurationError(`${place}: another method has this id; rename one.`);
      if (!provided.isSingleton)
        throw new ConfigurationError(
          `${place}: its provider is request-scoped or transient; move it to a singleton.`,
        );
      if (task.callbackWithinMs !== undefined) jobs.queueFor(place);
      tools.set(task.name, task);
      jobs.queue?.define('tool', task.name, taskJob(task));
    }
    for (const id of this.settings.keys()) lookUp(tools, 'tool', id, 'ToolsModule.register');
    return (this.tools = tools);
  }
}

function toolOf(provided: ProvidedMethod, reporter: FailureReporter): ToolTask | undefined {
  const { tool, idempotent = false }: ToolSpec = provided.operation.spec;
  if (!tool) return undefined;
  const { id, ...facts } = tool;

  const wrap = (failure: TaskFailure, call: Call | undefined): TaskFailure => {
    const { error: cause, isTransient, mayRepeat, isInDoubt } = failure;
    if (recogniseControlFlow(cause)) return failure;
    const answer = toolAnswerTo(failure, reporter);
    const error = new ToolExecutionException({
      tool: id,
      code: answer.code,
      cause,
      attempts: call?.failure?.context.attempts ?? call?.attempts ?? 0,
      elapsedMs: Math.round(call?.elapsedMs ?? 0),
      forModel: modelErrorOf(answer, {
        retryable: isTransient && mayRepeat,
        mayHaveHappened: isInDoubt && !idempotent,
      }),
    });
    return { ...failure, error };
  };

  return {
    ...facts,
    name: id,
    idempotent,
    async invoke(args, options) {
      let checked: readonly unknown[];
      try {
        checked = tool.input ? [await checkInput(tool.input, args[0])] : args;
      } catch (error) {
        if (error instanceof ValidationException) return { ...programmingFailure(error), kind: 'business' };
        return wrap(programmingFailure(error), undefined);
      }
      const { ending, call } = await invokeMethod(provided, checked, options);
      return ending.ok ? ending : wrap(ending, call);
    },
  };
}

/** The envelope's answer, unless that is a bare 500 and we know that it was no bug. */
function toolAnswerTo(
  { error, kind }: TaskFailure,
  reporter: FailureReporter,
): ReturnType<FailureReporter['answerTo']> {
  const answer = reporter.answerTo(error);
  if (answer.code !== 'INTERNAL_ERROR' || nestStatusOf(error) !== undefined) return answer;
  if (kind === 'cancelled') return { status: 499, code: 'CANCELLED', message: 'The call was cancelled' };
  const { category, countsAgainstBreaker } = classifyFully(error);
  const isDependencyFailure = kind === 'business' || (countsAgainstBreaker && category !== 'unrecognised');
  return isDependencyFailure ? { code: 'UPSTREAM_ERROR', ...STANDARD_ERRORS.UPSTREAM_ERROR } : answer;
}
