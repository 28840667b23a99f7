import type { FailureReporter } from '../../../nest/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import type { Death, JobEnding, JobTarget } from '../task/job-registry.js';
import type { Plan, PlanResult } from '../task/plan.js';
import { type Performer, STEP_PREFIX, type TaskFailure, UNDO_PREFIX, WAITING } from '../task/task.js';
import type { ToolTask } from '../tool/tool-catalogue.js';
import { type CheckedStep, checkPlan } from './check-plan.js';
import { PlanScheduler } from './plan-scheduler.js';
import { looseEndsOf, type PlanHost, stepReporter } from './step-reports.js';

/** What the queue runs for a submitted plan. */
export function planTarget(
  name: string,
  makePlan: (input: never) => Plan,
  tools: ReadonlyMap<string, ToolTask>,
  host: PlanHost,
): JobTarget {
  return ([input]) => {
    const steps = checkPlan(makePlan(input as never), tools, `The plan "${name}"`);
    const tasks = new Map<string, string>();
    for (const { name: step, tool, compensate } of steps) {
      tasks.set(STEP_PREFIX + step, tool.name);
      if (compensate) tasks.set(UNDO_PREFIX + step, compensate.name);
    }
    return { tasks, run: (performer) => runQueued(name, steps, performer, host) };
  };
}

/** A plan with a loose end, or one that failed and leaves a step in doubt, is a dead letter. */
async function runQueued(
  name: string,
  steps: readonly CheckedStep[],
  performer: Performer,
  host: PlanHost,
): Promise<JobEnding> {
  const listener = stepReporter(name, host, needsAlert);
  const result = await new PlanScheduler(steps, performer, listener, () => performer.isCancelled).runPlan();
  if (result === WAITING) return result;

  const hasFailed = result.status === 'failed';
  const death = looseEndsOf(steps, result)[0] ?? (hasFailed ? doubtLeftBy(steps, result) : undefined);
  if (!death) reportLostSteps(result, host.reporter);
  return {
    result: withPublicErrors(result, host.reporter),
    death,
    isCancelled: (performer.isCancelled && hasFailed) || undefined,
  };
}

/** No caller sees how a queued step ends, so every failure but a clean refusal is reported. */
function needsAlert({ kind, isInDoubt }: TaskFailure, { optional, compensate }: CheckedStep): boolean {
  const endsAsDeadLetter = isInDoubt && !optional && !compensate;
  return kind !== 'cancelled' && !endsAsDeadLetter && (kind !== 'business' || isInDoubt);
}

/** Finds a step of a failed plan that may have happened, and was not undone. */
function doubtLeftBy(steps: readonly CheckedStep[], result: PlanResult): Death | undefined {
  const step = steps.find(({ name, optional, compensate }) => {
    const { status, mayHaveHappened } = result.steps[name]!;
    if (optional) return status === 'unknown' && compensate !== undefined;
    return status === 'failed' && mayHaveHappened;
  });
  return step && { unit: STEP_PREFIX + step.name, error: result.steps[step.name]!.error };
}

/** A worker that died in a step could not report that. */
function reportLostSteps({ steps }: PlanResult, reporter: FailureReporter): void {
  for (const [name, { status, error }] of Object.entries(steps))
    if (status !== 'compensated' && read(error, 'code') === 'WORKER_LOST')
      reporter.alert(error, `Step ${name}`);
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
