import { CALL_STEP, type StepRunner, WAITING } from './step-runner.js';
import type { Task } from './task.js';

export type JobKind = 'method' | 'tool' | 'plan';

export interface JobOutcome {
  readonly result?: unknown;
  readonly isResultDropped?: true | undefined;
  readonly isCancelled?: true | undefined;
}

/** Why a job needs a person. For a plan, `stepId` is the step or the compensation to look at. */
export interface Death {
  readonly error: unknown;
  readonly stepId?: string;
}

export type JobEnding = (JobOutcome & { readonly death?: Death | undefined }) | typeof WAITING;

/** One job, as this process's code defines it. */
export interface LoadedJob {
  /** By step, the name of the task that runs it. */
  readonly tasks: ReadonlyMap<string, string>;
  run(runner: StepRunner): Promise<JobEnding>;
}

/** The code that a stored job names. Throws if this process's code cannot make a job of these arguments. */
export type JobDefinition = (args: readonly unknown[]) => LoadedJob;

export const definitionKey = (kind: JobKind, name: string): string => `${kind} ${name}`;

/** A job that is one call. */
export function taskJob(task: Task): JobDefinition {
  const tasks = new Map([[CALL_STEP, task.name]]);
  return (args) => ({ tasks, run: (runner) => runTask(task, args, runner) });
}

async function runTask(task: Task, args: readonly unknown[], runner: StepRunner): Promise<JobEnding> {
  const ending =
    runner.recall(CALL_STEP, task) ??
    (await (runner.isCancelled ? runner.abandon(CALL_STEP, task) : runner.run(CALL_STEP, task, () => args)));
  if (ending === WAITING) return ending;
  if (ending?.ok) return { result: ending.result, isResultDropped: ending.isResultDropped };
  const needsPerson = ending && (!runner.isCancelled || (ending.isInDoubt && !task.idempotent));
  return needsPerson ? { death: { error: ending.error } } : { isCancelled: true };
}
