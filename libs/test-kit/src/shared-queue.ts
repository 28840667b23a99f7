// One queue in memory for several apps, whose links to it can fail. It is for tests on the fake clock.
/* oxlint-disable no-restricted-imports -- A store has no public entry. */
import { BusinessException, createPolicy, currentCall } from 'nestjs-breakwater';
import type { Entry } from '../../../packages/durable/src/journal/entry.js';
import { jobsSettings, type ParsedJobsOptions } from '../../../packages/durable/src/options/jobs.options.js';
import { createJobs } from '../../../packages/durable/src/queue/create-jobs.js';
import type {
  ClaimedJob,
  JobConsumer,
  JobRecord,
  JobStore,
} from '../../../packages/durable/src/store/job-store.js';
import { MemoryJobStore } from '../../../packages/jobs/src/memory/memory-job-store.js';
import { advance, afterTest, gate, type Gate, quiet } from './fixtures.js';
import { type JobsApp, type Run, startAppOnQueue } from './jobs-app.js';

/** A worker takes its lock for lost after this long. The store gives its job away a second later. */
export const LOCK_MS = 2_000;
export const TAKEOVER_MS = LOCK_MS + 1_000;
/** The ticket of the job that a test follows. */
export const TICKET = 'job';

// A policy keeps the watchers running. To start them anew would take most of each app's start.
createPolicy({ timeout: '1s', logger: quiet });

export const declined = (): Error => new BusinessException('DECLINED', 'No');

/** Work that ends only when its signal aborts. */
export function untilAborted(): Promise<never> {
  const { signal } = currentCall();
  return new Promise((_, reject) => signal.addEventListener('abort', () => reject(signal.reason as Error)));
}

/** One app's connection to the store. */
class Link {
  /** The types of the entries in each write, joined by `+`. */
  readonly writes: string[] = [];
  private readonly hooks = new Map<string, () => unknown>();
  private outage: Gate | undefined;
  private consumer: JobConsumer | undefined;
  private readonly closed = gate();

  /** Runs once, before the next write that `writes` would list so. The write waits for it. */
  before(write: string, hook: () => unknown): void {
    this.hooks.set(write, hook);
  }

  /** The app takes no more jobs, and its commands wait. Unless the link is mended, its process is as good as dead. */
  cut(): void {
    this.outage = gate();
    void this.consumer?.stop();
  }

  mend(): void {
    this.outage?.open();
  }

  /** Lets the app close without waiting for its jobs. */
  close(): void {
    this.closed.open();
  }

  to(store: JobStore): JobStore {
    const overrides: Partial<JobStore> = {
      close: async () => undefined,
      get: async (ticket) => {
        const job = await store.get(ticket);
        return job && this.toRecord(job);
      },
      consume: (run) => {
        const consumer = (this.consumer = store.consume((job) => run(this.toClaim(job))));
        return { stop: () => Promise.race([consumer.stop(), this.closed.promise.then(() => undefined)]) };
      },
    };
    return Object.assign(Object.create(store) as JobStore, overrides);
  }

  private toRecord<Job extends JobRecord>(job: Job): Job {
    const log: JobRecord['log'] = {
      append: (line) => this.write([line], () => job.log.append(line)),
      readFrom: (index) => this.send(() => job.log.readFrom(index)),
    };
    return Object.assign(Object.create(job) as Job, { log });
  }

  private toClaim(job: ClaimedJob): ClaimedJob {
    return Object.assign(this.toRecord(job), {
      delayUntil: (at: number) => this.send(() => job.delayUntil(at)),
      renew: () => this.send(() => job.renew()),
      appendIfHeld: (lines: readonly string[]) => this.write(lines, () => job.appendIfHeld(lines)),
    });
  }

  private async write<Reply>(lines: readonly string[], command: () => Promise<Reply>): Promise<Reply> {
    const write = lines.map((line) => (JSON.parse(line) as Entry).type).join('+');
    const hook = this.hooks.get(write);
    this.hooks.delete(write);
    this.writes.push(write);
    await hook?.();
    return this.send(command);
  }

  private async send<Reply>(command: () => Promise<Reply>): Promise<Reply> {
    await this.outage?.promise;
    return command();
  }
}

type AppOptions = NonNullable<Parameters<typeof startAppOnQueue>[1]>;

interface WorkerOptions extends AppOptions {
  /** The steps of the plan `order`. Each has its own name as its input, unless it gives another. */
  readonly steps?: Readonly<Record<string, object>>;
  readonly jobs?: ParsedJobsOptions;
}

interface QueueOptions extends WorkerOptions {
  /** By input, what its first runs do. A run throws the error that it is given. A compensation is `undo <input>`. */
  readonly script?: Readonly<Record<string, (() => unknown)[]>>;
}

export interface Worker extends JobsApp {
  readonly link: Link;
}

export class SharedQueue {
  readonly store = new MemoryJobStore({
    concurrency: 10,
    lockDuration: TAKEOVER_MS,
    keepFinishedFor: Infinity,
    maxJobs: 100,
  });
  /** The runs in all workers. */
  readonly runs: Run[] = [];

  constructor(private readonly options: QueueOptions = {}) {
    afterTest(() => this.store.close());
  }

  get trail(): string {
    return this.runs.map(labelOf).join(', ');
  }

  async startWorker(own?: WorkerOptions): Promise<Worker> {
    const { steps = {}, jobs, script = {}, ...options } = { ...this.options, ...own };
    const link = new Link();
    const settings = jobsSettings({ lockDuration: LOCK_MS, ...jobs }, 'test', 'test');
    const named = Object.entries(steps).map(([input, step]) => [input, { input, ...step }] as const);
    const app = await startAppOnQueue(
      createJobs(settings, () => link.to(this.store)),
      {
        plans: { order: () => ({ steps: Object.fromEntries(named) as never }) },
        behave: async (run) => {
          this.runs.push(run);
          const label = labelOf(run);
          const outcome = await (script[label]?.shift() ?? (() => `${label} done`))();
          if (outcome instanceof Error) throw outcome;
          return outcome;
        },
        ...options,
      },
    );
    afterTest(() => link.close());
    await advance();
    return { ...app, link };
  }

  /** Writes to the job's journal, as another process would. */
  async append(...entries: Entry[]): Promise<void> {
    const job = await this.store.get(TICKET);
    for (const entry of entries) await job!.log.append(JSON.stringify(entry));
  }
}

function labelOf({ tool, args: [input] }: Run): string {
  return tool === 'undo' ? `undo ${(input as { input: string }).input}` : String(input);
}

/** Starts a worker on a new queue, and lets it begin the job: the plan `order`, or else the tool with the input `pay`. */
export async function startJob(
  name: string,
  {
    submit,
    prepare,
    ...options
  }: QueueOptions & {
    readonly submit?: object;
    /** Runs before the job is submitted. */
    readonly prepare?: (link: Link, queue: SharedQueue) => unknown;
  } = {},
): Promise<Worker & { readonly queue: SharedQueue }> {
  const queue = new SharedQueue(options);
  const worker = await queue.startWorker();
  await prepare?.(worker.link, queue);
  await worker.tools[name === 'order' ? 'submitPlan' : 'submit'](name, 'pay', { ticket: TICKET, ...submit });
  await advance();
  return { ...worker, queue };
}
