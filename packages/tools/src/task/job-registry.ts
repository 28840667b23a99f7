import { missingQueue } from '../../../core/src/internal.js';
import type { JobKind } from '../../../nest/src/internal.js';
import type { JobQueue } from './job-queue.js';
import { CALL_UNIT, type Performer, type Task, WAITING } from './task.js';

export interface JobOutcome {
  readonly result?: unknown;
  readonly isResultDropped?: true | undefined;
  readonly isCancelled?: true | undefined;
}

export type JobEnding =
  (JobOutcome & { readonly death?: { readonly error: unknown } | undefined }) | typeof WAITING;

/** What a stored job names: it runs the job's units through the performer. */
export type JobTarget = (args: readonly unknown[], performer: Performer) => Promise<JobEnding>;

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
    this.register(kind, task.name, async (args, performer) => {
      const ending =
        performer.recall(CALL_UNIT, task) ??
        (await (performer.isCancelled
          ? performer.abandon(CALL_UNIT, task)
          : performer.perform(CALL_UNIT, task, () => args)));
      if (ending === WAITING) return ending;
      if (ending?.ok) return { result: ending.result, isResultDropped: ending.isResultDropped };
      const needsPerson = ending && (!performer.isCancelled || (ending.isInDoubt && !task.idempotent));
      return needsPerson ? { death: { error: ending.error } } : { isCancelled: true };
    });
  }

  find(kind: JobKind, name: string): JobTarget | undefined {
    return this.targets.get(`${kind} ${name}`);
  }
}
