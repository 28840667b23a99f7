import { missingQueue } from '../../../core/src/internal.js';
import type { JobKind } from '../../../jobs/src/internal.js';
import type { JobQueue } from './job-queue.js';
import { CALL_UNIT, type Performer, type Task, WAITING } from './task.js';

export interface JobOutcome {
  readonly result?: unknown;
  readonly isResultDropped?: true | undefined;
  readonly isCancelled?: true | undefined;
}

/** Why a job needs a person. For a plan, `unit` is the step or the compensation to look at. */
export interface Death {
  readonly error: unknown;
  readonly unit?: string;
}

export type JobEnding = (JobOutcome & { readonly death?: Death | undefined }) | typeof WAITING;

/** One job, as this process's code defines it. */
export interface LoadedJob {
  /** By unit, the name of the task that runs it. */
  readonly tasks: ReadonlyMap<string, string>;
  run(performer: Performer): Promise<JobEnding>;
}

/** What a stored job names. Throws if this process's code cannot make a job of these arguments. */
export type JobTarget = (args: readonly unknown[]) => LoadedJob;

/** An app's queue, and all that a job in it may name. */
export class JobRegistry {
  /** Set if the app has `jobs`. It connects on first use. */
  connect: (() => JobQueue) | undefined;
  private readonly targets = new Map<string, JobTarget>();

  queueFor(place: string): JobQueue {
    return this.requireQueue(place)();
  }

  /** Throws if the app has no queue, and opens no connection. */
  requireQueue(place: string): () => JobQueue {
    if (!this.connect) throw missingQueue(place);
    return this.connect;
  }

  register(kind: JobKind, name: string, target: JobTarget): void {
    this.targets.set(`${kind} ${name}`, target);
  }

  registerTask(kind: JobKind, task: Task): void {
    const tasks = new Map([[CALL_UNIT, task.name]]);
    this.register(kind, task.name, (args) => ({ tasks, run: (performer) => runTask(task, args, performer) }));
  }

  find(kind: JobKind, name: string): JobTarget | undefined {
    return this.targets.get(`${kind} ${name}`);
  }
}

async function runTask(task: Task, args: readonly unknown[], performer: Performer): Promise<JobEnding> {
  const ending =
    performer.recall(CALL_UNIT, task) ??
    (await (performer.isCancelled
      ? performer.abandon(CALL_UNIT, task)
      : performer.perform(CALL_UNIT, task, () => args)));
  if (ending === WAITING) return ending;
  if (ending?.ok) return { result: ending.result, isResultDropped: ending.isResultDropped };
  const needsPerson = ending && (!performer.isCancelled || (ending.isInDoubt && !task.idempotent));
  return needsPerson ? { death: { error: ending.error } } : { isCancelled: true };
}
