import { read } from '../../../platform/src/internal.js';
import type { AppServices } from '../steps/app-services.js';
import type { Death, JobEnding, LoadedJob } from '../steps/job-definition.js';
import { STEP_PREFIX, type StepRunner, UNDO_PREFIX, WAITING } from '../steps/step-runner.js';
import type { TaskFailure } from '../steps/task.js';
import { PlanScheduler, type PlanStep } from './plan-scheduler.js';
import type { PlanResult } from './plan.js';
import { stepReporter, unresolvedStepsOf } from './step-reports.js';

/** What the queue runs for a plan. One with an unresolved step, or that failed and leaves a step in doubt, is a dead letter. */
export function planJob(name: string, steps: readonly PlanStep[], host: AppServices): LoadedJob {
  const tasks = new Map<string, string>();
  for (const { name: step, tool, compensate } of steps) {
    tasks.set(STEP_PREFIX + step, tool.name);
    if (compensate) tasks.set(UNDO_PREFIX + step, compensate.name);
  }
  const listener = stepReporter(name, host, needsAlert);
  const run = async (runner: StepRunner): Promise<JobEnding> => {
    const result = await new PlanScheduler(steps, runner, listener, () => runner.isCancelled).runPlan();
    if (result === WAITING) return result;

    const hasFailed = result.status === 'failed';
    const death = unresolvedStepsOf(steps, result)[0] ?? (hasFailed ? doubtLeftBy(steps, result) : undefined);
    if (!death) reportLostSteps(result, host);
    return {
      result: withPublicErrors(result, host),
      death,
      isCancelled: ((runner.isCancelled || runner.hasExpired) && hasFailed) || undefined,
    };
  };
  return { tasks, run };
}

/** No caller sees how a queued step ends, so every failure but a clean refusal is reported. */
function needsAlert({ kind, isInDoubt }: TaskFailure, { optional, compensate }: PlanStep): boolean {
  // A shutdown or a cancellation cut the step off, and its plan can end with no dead letter.
  if (kind === 'cancelled') return isInDoubt && optional;
  const endsAsDeadLetter = isInDoubt && !optional && !compensate;
  return !endsAsDeadLetter && (kind !== 'business' || isInDoubt);
}

/** Finds a step of a failed plan that may have happened, and was not undone. */
function doubtLeftBy(steps: readonly PlanStep[], result: PlanResult): Death | undefined {
  const step = steps.find(({ name, optional, compensate }) => {
    const { status, mayHaveHappened } = result.steps[name]!;
    if (optional) return status === 'unknown' && compensate !== undefined;
    return status === 'failed' && mayHaveHappened;
  });
  return step && { stepId: STEP_PREFIX + step.name, error: result.steps[step.name]!.error };
}

/** A worker that died in a step could not report that. */
function reportLostSteps({ steps }: PlanResult, { reporter }: AppServices): void {
  for (const [name, { status, error }] of Object.entries(steps))
    if (status !== 'compensated' && read(error, 'code') === 'WORKER_LOST')
      reporter.alert(error, `Step ${name}`);
}

/** A stored result is polled by clients, so its errors say only what an answer would. */
function withPublicErrors({ status, steps }: PlanResult, { reporter }: AppServices): PlanResult {
  const publicError = (error: unknown): object => {
    const { code, message } = reporter.answerTo(error);
    return { code, message };
  };
  const shown = Object.entries(steps).map(([name, step]) => {
    const copy = { ...step };
    for (const field of ['error', 'compensationError'] as const)
      if (field in step) copy[field] = publicError(step[field]);
    return [name, copy] as const;
  });
  return { status, steps: Object.fromEntries(shown) };
}
