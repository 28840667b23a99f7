import * as z from 'zod/mini';
import { runningAttempt } from '../../../core/src/internal.js';
import { parseOptions, wholeNumber } from '../../../options/src/internal.js';
import type { AppServices } from '../steps/app-services.js';
import { type StepRunner, UNDO_PREFIX } from '../steps/step-runner.js';
import { programmingFailure } from '../steps/task.js';
import { PlanScheduler, type PlanStep } from './plan-scheduler.js';
import type { PlanResult } from './plan.js';
import { stepReporter, unresolvedStepsOf } from './step-reports.js';

/** What `run` accepts. */
export interface RunPlanOptions {
  /** Its abort stops the plan, and undoes what was done. */
  readonly signal?: AbortSignal;
  /** The most steps that run at once. Default 50. */
  readonly concurrency?: number;
}

/** Runs a plan in this process, start to end. */
export async function runDirectly(
  steps: readonly PlanStep[],
  { signal, concurrency }: RunPlanOptions,
  host: AppServices,
): Promise<PlanResult> {
  const caller = runningAttempt();
  const isCancelled = (): boolean => signal?.aborted === true || caller?.aborted !== undefined;
  const listener = stepReporter('plan', host, ({ kind }) => kind === 'programming');
  const limit = parseOptions(z.optional(wholeNumber(1)), concurrency, 'ToolExecutor.run: concurrency');
  const scheduler = new PlanScheduler(steps, directRunner(signal), listener, isCancelled, limit);
  const result = (await scheduler.runPlan()) as PlanResult;
  for (const { label, error } of unresolvedStepsOf(steps, result)) host.reporter.alert(error, label);
  return result;
}

function directRunner(signal: AbortSignal | undefined): StepRunner {
  return {
    isCancelled: false,
    isUndoing: false,
    isPastDeadline: false,
    hasExpired: false,
    expire: () => Promise.resolve(),
    recall: () => undefined,
    abandon: () => Promise.resolve(undefined),
    async run(stepId, task, makeArgs) {
      let args: readonly unknown[];
      try {
        args = makeArgs();
      } catch (error) {
        return { ...programmingFailure(error), args: [], order: 0 };
      }
      const ending = await task.invoke(args, { signal: stepId.startsWith(UNDO_PREFIX) ? undefined : signal });
      return { ...ending, args, order: 0 };
    },
  };
}
