import { currentRequestId } from '../../../core/src/index.js';
import { type AppEvent, runningAttempt, type Runtime } from '../../../core/src/internal.js';
import type { FailureReporter } from '../../../nest/src/internal.js';
import { parseOptions, wholeNumber } from '../../../options/src/internal.js';
import type { JobTarget } from '../task/job-registry.js';
import type { Plan, PlanResult, StepResult } from '../task/plan.js';
import { bugEnding, type Performer, UNDO_PREFIX, WAITING } from '../task/task.js';
import type { ToolTask } from '../tool/tool-catalogue.js';
import { type CheckedStep, checkPlan } from './check-plan.js';
import { PlanScheduler, type StepListener } from './plan-scheduler.js';

interface App {
  readonly runtime: Runtime;
  readonly reporter: FailureReporter;
}

/** What `run` accepts. */
export interface RunPlanOptions {
  /** Its abort stops the plan, and undoes what was done. */
  readonly signal?: AbortSignal;
  /** The most steps that run at once. Default 50. */
  readonly concurrency?: number;
}

/** Runs a plan in this process, start to end. */
export async function runDirectly(
  steps: readonly CheckedStep[],
  { signal, concurrency }: RunPlanOptions,
  app: App,
): Promise<PlanResult> {
  const caller = runningAttempt();
  const isCancelled = (): boolean => signal?.aborted === true || caller?.aborted !== undefined;
  const result = (await new PlanScheduler(
    steps,
    directPerformer(signal),
    announcer('plan', app),
    isCancelled,
    concurrency === undefined
      ? undefined
      : parseOptions(wholeNumber(1), concurrency, 'ToolExecutor.run: concurrency'),
  ).runPlan()) as PlanResult;
  for (const { label, error } of looseEndsOf(steps, result)) app.reporter.alert(error, label);
  return result;
}

/** What the queue runs for a submitted plan. One with loose ends is a dead letter. */
export function planTarget(
  name: string,
  makePlan: (input: never) => Plan,
  tools: ReadonlyMap<string, ToolTask>,
  app: App,
): JobTarget {
  return async ([input], performer) => {
    let steps: CheckedStep[];
    try {
      steps = checkPlan(makePlan(input as never), tools, `The plan "${name}"`);
    } catch (error) {
      return { result: undefined, death: { error } };
    }
    const result = await new PlanScheduler(
      steps,
      performer,
      announcer(name, app),
      () => performer.isCancelled,
    ).runPlan();
    if (result === WAITING) return result;
    return {
      result: withPublicErrors(result, app.reporter),
      death: looseEndsOf(steps, result)[0],
      isCancelled: (performer.isCancelled && result.status === 'failed') || undefined,
    };
  };
}

function directPerformer(signal: AbortSignal | undefined): Performer {
  return {
    isCancelled: false,
    recall: () => undefined,
    abandon: () => Promise.resolve(undefined),
    async perform(unit, task, makeArgs) {
      let args: readonly unknown[];
      try {
        args = makeArgs();
      } catch (error) {
        return { ...bugEnding(error), args: [], order: 0 };
      }
      return {
        ...(await task.invoke(args, { signal: unit.startsWith(UNDO_PREFIX) ? undefined : signal })),
        args,
        order: 0,
      };
    },
  };
}

function announcer(plan: string, { runtime, reporter }: App): StepListener {
  return ({ name: step, tool, optional }, status, ending) => {
    runtime.events.emit<AppEvent>({
      type: 'step',
      step,
      status,
      policy: tool.name,
      operation: plan,
      requestId: currentRequestId(),
    });
    // A loose end is reported when the plan is over.
    if (ending?.ok === false && ending.kind === 'programming' && !isLooseEnd(status, optional))
      reporter.alert(ending.error, `Step ${step}`);
  };
}

/** What a person has to look at. */
function isLooseEnd(status: StepResult['status'] | 'running', optional: boolean): boolean {
  return status === 'compensation-failed' || (status === 'unknown' && !optional);
}

function looseEndsOf(
  steps: readonly CheckedStep[],
  result: PlanResult,
): { readonly label: string; readonly error: unknown }[] {
  return steps.flatMap(({ name, optional }) => {
    const { status, error, compensationError = error } = result.steps[name]!;
    if (!isLooseEnd(status, optional)) return [];
    const label =
      status === 'unknown'
        ? `Step ${name}, which leaves its plan unresolved,`
        : `The compensation of step ${name}`;
    return [{ label, error: compensationError }];
  });
}

/** A stored result is polled by clients, so its errors say only what an answer would. */
function withPublicErrors({ status, steps }: PlanResult, reporter: FailureReporter): PlanResult {
  const publicError = (error: unknown): object => {
    const { code, message } = reporter.answerTo(error);
    return { code, message };
  };
  const shown = Object.entries(steps).map(([name, step]) => {
    const errors = (['error', 'compensationError'] as const).filter((field) => field in step);
    return [
      name,
      { ...step, ...Object.fromEntries(errors.map((field) => [field, publicError(step[field])])) },
    ] as const;
  });
  return { status, steps: Object.fromEntries(shown) };
}
