import { ConfigurationError } from '../../../core/src/index.js';
import {
  nearestName,
  type OperationSpec,
  recogniseControlFlow,
  type Runtime,
} from '../../../core/src/internal.js';
import type { FailureReporter, ProvidedMethod } from '../../../nest/src/internal.js';
import { JobBoard } from '../task/job-board.js';
import { invokeMethod } from '../task/method-task.js';
import type { Plan } from '../task/plan.js';
import type { Task } from '../task/task.js';
import { ToolExecutionException } from './tool-execution.exception.js';
import type { ParsedTool } from './tool.settings.js';

/** What `@Tool` makes of a method's decorators. */
export interface ToolSpec extends OperationSpec {
  readonly tool?: { readonly id: string; readonly callbackWithinMs: number | undefined };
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
  tools: ReadonlyMap<string, Task> | undefined;

  private readonly board: JobBoard;

  constructor(runtime: Runtime) {
    this.board = runtime.stateOf(JobBoard);
  }

  /** Finds the tools among the app's methods. */
  load(methods: readonly ProvidedMethod[], reporter: FailureReporter): ReadonlyMap<string, Task> {
    const tools = new Map<string, Task>();
    for (const provided of methods) {
      const task = toolOf(provided, reporter);
      if (!task) continue;
      const place = `@Tool "${task.name}" on ${provided.operation.name}`;
      if (tools.has(task.name))
        throw new ConfigurationError(`${place}: another method has this id; rename one.`);
      if (!provided.isSingleton)
        throw new ConfigurationError(
          `${place}: its provider is request-scoped or transient; move it to a singleton.`,
        );
      if (task.callbackWithinMs !== undefined) this.board.requireQueue(place);
      tools.set(task.name, task);
      this.board.registerTask('tool', task);
    }
    for (const id of this.settings.keys()) lookUp(tools, 'tool', id, 'ToolsModule.register');
    return (this.tools = tools);
  }
}

function toolOf(provided: ProvidedMethod, reporter: FailureReporter): Task | undefined {
  const { tool, idempotent = false }: ToolSpec = provided.operation.spec;
  if (!tool) return undefined;
  return {
    name: tool.id,
    idempotent,
    callbackWithinMs: tool.callbackWithinMs,
    async invoke(args, options) {
      const { ending, call } = await invokeMethod(provided, args, options);
      if (ending.ok) return ending;
      const { error: cause } = ending;
      if (recogniseControlFlow(cause)) return ending;
      const facts = {
        attempts: call?.failure?.context.attempts ?? call?.attempts ?? 0,
        elapsedMs: Math.round(call?.elapsedMs ?? 0),
      };
      return {
        ...ending,
        error: new ToolExecutionException({
          tool: tool.id,
          code: reporter.answerTo(cause).code,
          cause,
          ...facts,
        }),
      };
    },
  };
}
