import { ConfigurationError } from '../../core/src/index.js';
import { type Call, Deferrals, runInScope } from '../../core/src/internal.js';
import { deriveKey } from '../../ledger/src/internal.js';
import type { ProvidedMethod } from '../../nest/src/internal.js';
import { requireVersion } from '../../options/src/internal.js';
import { invokeMethod, JobRegistry } from '../../tools/src/internal.js';
import type { DeadLetters } from './dead-letters.js';
import type { AppServices, AttachedJobs, Jobs, JobState } from './jobs.js';
import { type BullJobsOptions, jobsSettings, type JobsSettings } from './options/jobs.options.js';
import { BullJobQueue } from './submitting/bull-job-queue.js';

/** A durable queue on BullMQ and Redis, for `forRoot({ jobs })`. It connects only when an app starts. */
export function bullJobs(options: BullJobsOptions): Jobs {
  requireVersion('bullmq', '5.16.0', 'bullJobs');
  requireVersion('ioredis', '5.4.1', 'bullJobs');
  const settings = jobsSettings(options);
  return { attach: (host) => new AttachedBullJobs(host, settings) };
}

/** Gives one app's tools and deferring methods their queue. */
class AttachedBullJobs implements AttachedJobs {
  private readonly registry: JobRegistry;
  private opened: BullJobQueue | undefined;

  constructor(
    private readonly host: AppServices,
    private readonly settings: JobsSettings,
  ) {
    this.registry = host.runtime.stateOf(JobRegistry);
    this.registry.connect = () => this.queue;
    host.runtime.stateOf(Deferrals).store = (call, args) => this.defer(call, args);
  }

  get deadLetters(): DeadLetters {
    return this.queue.deadLetters;
  }

  get outbox(): AttachedJobs['outbox'] {
    return this.opened?.relay?.backlog;
  }

  register(methods: readonly ProvidedMethod[]): void {
    for (const provided of methods) {
      const { name, idempotent } = provided.operation;
      const place = `@Fallback on ${name}`;
      if (!provided.isSingleton) {
        throw new ConfigurationError(
          `${place}: a worker has no request to build this provider from; move the method to a singleton.`,
        );
      }
      if (this.registry.find('method', name)) {
        throw new ConfigurationError(
          `${place}: two providers have this class name, so a worker could not tell them apart; rename one.`,
        );
      }
      this.registry.registerTask('method', {
        name,
        idempotent,
        invoke: async (args, options) => (await invokeMethod(provided, args, options)).ending,
      });
    }
  }

  check(): Promise<void> {
    return this.queue.check();
  }

  countBacklog(): Promise<number> {
    return this.queue.countBacklog();
  }

  async jobState(ticket: string): Promise<JobState | undefined> {
    return (await this.queue.status(ticket))?.state;
  }

  findTickets(start: string): Promise<string[]> {
    return this.queue.findTickets(start);
  }

  startWorking(): Promise<void> {
    return this.queue.startWorking();
  }

  async stopWorking(): Promise<void> {
    await this.opened?.stopWorking();
  }

  async close(): Promise<void> {
    await this.opened?.close();
  }

  private get queue(): BullJobQueue {
    // Its connections and timers outlive whatever request first needed it.
    return (this.opened ??= runInScope(undefined, () => new BullJobQueue(this.host, this.settings)));
  }

  private async defer({ operation: { name }, keys }: Call, args: readonly unknown[]): Promise<void> {
    if (!this.registry.find('method', name)) {
      throw new ConfigurationError(
        `@Fallback on ${name}: no worker could find this method; defer needs a singleton provider that exists when the app starts.`,
      );
    }
    const idempotencyKey = keys.reveal();
    // An idempotent caller that retries all the same defers it under the same ticket.
    const ticket = deriveKey(idempotencyKey, 'ticket');
    await this.queue.submit({
      ticket,
      kind: 'method',
      name,
      args,
      idempotencyKey,
      keyUses: keys.uses,
      isDeferred: true,
    });
  }
}
