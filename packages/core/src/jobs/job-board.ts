import { ConfigurationError } from '../options/configuration-error.js';
import type { JobKind, JobQueue, JobTarget } from './jobs.js';
import { type Task, WAITING } from './task.js';

/** An app's queue, and all that a job in it may name. */
export class JobBoard {
  /** Set if the app has `jobs`. It connects on first use. */
  connect: (() => JobQueue) | undefined;
  private readonly targets = new Map<string, JobTarget>();

  queueFor(place: string): JobQueue {
    return this.requireQueue(place)();
  }

  /** Throws if the app has no queue, and opens no connection. */
  requireQueue(place: string): () => JobQueue {
    if (this.connect) return this.connect;
    throw new ConfigurationError(
      `${place}: the app has no queue; add jobs: bullJobs({ connection, prefix }) to ResilienceModule.forRoot().`,
    );
  }

  register(kind: JobKind, name: string, target: JobTarget): void {
    this.targets.set(`${kind} ${name}`, target);
  }

  registerTask(kind: JobKind, task: Task): void {
    this.register(kind, task.name, async (args, performer) => {
      const ending = performer.recall('call', task) ?? (await performer.perform('call', task, () => args));
      if (ending === WAITING) return ending;
      return ending.ok ? { result: ending.result } : { result: undefined, death: { error: ending.error } };
    });
  }

  find(kind: JobKind, name: string): JobTarget | undefined {
    return this.targets.get(`${kind} ${name}`);
  }
}
