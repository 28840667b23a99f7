import { runningAttempt } from '../../../core/src/internal.js';
import { parseOptions, wholeNumber } from '../../../options/src/internal.js';
import type { PlanResult } from '../task/plan.js';
import { bugEnding, type Performer, UNDO_PREFIX } from '../task/task.js';
import type { CheckedStep } from './check-plan.js';
import { PlanScheduler } from './plan-scheduler.js';
import { looseEndsOf, type PlanHost, stepReporter } from './step-reports.js';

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
  host: PlanHost,
): Promise<PlanResult> {
  const caller = runningAttempt();
  const isCancelled = (): boolean => signal?.aborted === true || caller?.aborted !== undefined;
  const result = (await new PlanScheduler(
    steps,
    directPerformer(signal),
    stepReporter('plan', host, ({ kind }) => kind === 'programming'),
    isCancelled,
    concurrency === undefined
      ? undefined
      : parseOptions(wholeNumber(1), concurrency, 'ToolExecutor.run: concurrency'),
  ).runPlan()) as PlanResult;
  for (const { label, error } of looseEndsOf(steps, result)) host.reporter.alert(error, label);
  return result;
}

function directPerformer(signal: AbortSignal | undefined): Performer {
  return {
    isCancelled: false,
    isUndoing: false,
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
