import type { Queue } from 'bullmq';
import type { Cluster, Redis, RedisOptions } from 'ioredis';
import {
  type ClaimedJob,
  type Group,
  type JobConsumer,
  type JobOutcome,
  type JobRecord,
  type JobStore,
  type ParkedCounts,
  placementOf,
  type Rank,
  type RunResult,
  type StoredJob,
  type StoreState,
} from '../../durable/src/internal.js';
import { ConfigurationError } from '../../errors/src/index.js';
import { callMethod, read, waitAtMost } from '../../platform/src/internal.js';
import { OwnConnection, whyItForgets } from '../../redis/src/internal.js';
import { BullGroups } from './bull-groups.js';
import { type BullJob, jobIdOf, recordOf } from './bull-job.js';
import type { BullSettings } from './bull-jobs.options.js';
import { BullLog } from './bull-log.js';
import { BullStates } from './bull-states.js';
import { coalesceWrites } from './coalesce-writes.js';
import type { Peers } from './load-bullmq.cjs';

const QUEUE_NAME = 'breakwater';
const CLOSE_WITHIN_MS = 3_000;
const CLEAN_EVERY_MS = 60_000;
const SWEEP_EVERY_MS = 5_000;

/** One script, so that a failover cannot come between the write and the read. ARGV: the copy, how long to keep it. */
const FIRST_COPY = `
redis.call('SET', KEYS[1], ARGV[1], 'NX')
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return redis.call('GET', KEYS[1])`;

/** Keeps jobs in a BullMQ queue, on a connection of our own. A journal is its job's log, and a dead job is a failed one. */
export class BullJobStore implements JobStore {
  private readonly connection: OwnConnection;
  private readonly client: Redis | Cluster;
  private readonly queue: Queue<BullJob>;
  private readonly states: BullStates;
  private readonly groups: BullGroups;
  private readonly prefix: string;

  constructor(
    private readonly settings: BullSettings,
    private readonly onError: (error: unknown) => void,
  ) {
    this.connection = new OwnConnection(clientWith(settings.connection, settings.peers), {
      refusedCommand: 'resend',
      onError,
    });
    this.client = this.connection.client;
    coalesceWrites(this.client);
    // BullMQ's scripts make keys of their own, which the client's prefix would miss.
    this.prefix = (this.client.options.keyPrefix ?? '') + settings.queueName;
    this.client.options.keyPrefix = '';
    this.queue = new settings.peers.bullmq.Queue<BullJob>(QUEUE_NAME, {
      connection: this.client,
      prefix: this.prefix,
    });
    this.queue.on('error', onError);
    this.states = new BullStates(this.client, this.queue);
    this.groups = new BullGroups(this.client, this.queue.toKey(''));
  }

  async check(): Promise<void> {
    const problem = this.settings.volatile ? undefined : await whyItForgets(this.client);
    if (!problem) return;
    throw new ConfigurationError(
      `bullJobs: ${problem}. To accept that risk, as in development, pass volatile: true.`,
    );
  }

  async add(job: StoredJob, delay: number): Promise<void> {
    const { priority, group } = placementOf(job);
    if (delay === 0) await this.groups.add(job, group, priority);
    else await this.queue.add(job.name, job, { jobId: jobIdOf(job.ticket), delay, priority });
  }

  async get(ticket: string): Promise<JobRecord | undefined> {
    const job = await this.queue.getJob(jobIdOf(ticket));
    return job && this.recordOf(job);
  }

  async readMany(tickets: readonly string[]): Promise<StoredJob[]> {
    const jobs = await Promise.all(tickets.map((ticket) => this.queue.getJob(jobIdOf(ticket))));
    return jobs.flatMap((job) => job?.data ?? []);
  }

  stateOf(ticket: string): Promise<StoreState | undefined> {
    return this.states.stateOf(ticket);
  }

  count(states: readonly StoreState[]): Promise<number> {
    return this.states.count(states);
  }

  countParked(): Promise<ParkedCounts> {
    return this.groups.countParked();
  }

  hasDeadHolder(group: Group): Promise<boolean> {
    return this.groups.hasDeadHolder(group);
  }

  listTickets(state: StoreState, limit: number): Promise<string[]> {
    return this.states.listTickets(state, limit);
  }

  async listDead(offset: number, limit: number): Promise<JobRecord[]> {
    const jobs: (BullJob | undefined)[] = await this.queue.getFailed(offset, offset + limit - 1);
    return jobs.flatMap((job) => (job ? this.recordOf(job) : []));
  }

  async firstCopyOf(row: string, copy: string, keepMs: number): Promise<string> {
    const key = `${this.prefix}:${QUEUE_NAME}:outbox:${row}`;
    return (await this.client.eval(FIRST_COPY, 1, key, copy, keepMs)) as string;
  }

  consume(run: (job: ClaimedJob) => Promise<RunResult>): JobConsumer {
    const { concurrency, lockDuration, keepFinishedFor, peers } = this.settings;
    const worker = new peers.bullmq.Worker<StoredJob, JobOutcome>(
      QUEUE_NAME,
      async (job, token) => {
        const { priority, group } = placementOf(job.data);
        const running = group
          ? this.runInSlot(job, token!, group, priority, run)
          : run(this.claim(job, token!));
        return this.toBullResult(await running);
      },
      {
        connection: this.client,
        prefix: this.prefix,
        concurrency,
        lockDuration,
        // A lease must know until when its lock holds, so it does the renewing.
        skipLockRenewal: true,
        stalledInterval: lockDuration,
        maxStalledCount: Number.MAX_SAFE_INTEGER,
        runRetryDelay: 1_000,
        removeOnComplete: { age: Math.ceil(keepFinishedFor / 1_000) },
      },
    ).on('error', this.onError);

    // BullMQ removes old jobs only as new ones finish.
    const clean = (): unknown =>
      this.client.status === 'ready' &&
      this.queue.clean(keepFinishedFor, 1_000, 'completed').catch(this.onError);
    const cleaner = setInterval(clean, Math.min(keepFinishedFor, CLEAN_EVERY_MS)).unref();
    const sweep = (): unknown => this.client.status === 'ready' && this.groups.sweep().catch(this.onError);
    const sweeper = setInterval(sweep, Math.min(lockDuration, SWEEP_EVERY_MS)).unref();
    return {
      stop: () => {
        clearInterval(cleaner);
        clearInterval(sweeper);
        // Running jobs are not awaited if Redis is not there to hear how they end.
        return closeQuietly(worker, worker.close(this.client.status !== 'ready'));
      },
    };
  }

  async close(): Promise<void> {
    await waitAtMost(CLOSE_WITHIN_MS, closeQuietly(this.queue, this.queue.close())).finally(() =>
      this.connection.close(),
    );
  }

  private logOf(job: BullJob): BullLog {
    return new BullLog(this.client, this.queue.toKey(job.id!));
  }

  private recordOf(job: BullJob, log = this.logOf(job)): JobRecord {
    return recordOf(job, log, {
      remove: () => this.groups.removeDead(job),
      finishParked: (outcome) => this.groups.finishParked(job, outcome),
    });
  }

  private async runInSlot(
    job: BullJob,
    token: string,
    group: Group,
    priority: Rank,
    run: (job: ClaimedJob) => Promise<RunResult>,
  ): Promise<RunResult> {
    // After an error the job's lock lapses, and it comes back.
    const hasSlot = await this.groups
      .enter(job, group, priority, token, this.settings.lockDuration)
      .catch(this.onError);
    if (!hasSlot) return { state: 'delayed' };

    // Not awaited, so that it shares a write with the job's own move, and no crash comes between the two.
    const leave = (): void => void this.groups.leave(job, group, token).catch(this.onError);
    const result = await run(this.claim(job, token, group.isOrdered ? undefined : leave));
    if (result.state === 'finished' || (result.state === 'dead' && !group.isOrdered)) leave();
    return result;
  }

  private claim(job: BullJob, token: string, onDelay?: () => void): ClaimedJob {
    const log = this.logOf(job);
    return {
      appendIfHeld: (lines) => log.appendIfHeld(token, lines),
      renew: async () => (await job.extendLock(token, this.settings.lockDuration)) === 1,
      saveProgress: (value) => job.updateProgress({ value }),
      delayUntil: (at) => {
        onDelay?.();
        return job.moveToDelayed(at, token);
      },
      // Last, since V8 is slow to add properties after a spread.
      ...this.recordOf(job, log),
    };
  }

  /** A BullMQ processor tells of every ending but success by an error of its own. */
  private toBullResult(result: RunResult): JobOutcome {
    const { DelayedError, UnrecoverableError } = this.settings.peers.bullmq;
    if (result.state === 'finished') return result.outcome;
    throw result.state === 'dead' ? new UnrecoverableError(result.code) : new DelayedError();
  }
}

/** A client that has these settings. The client is only copied, and one that is made here never connects. */
function clientWith(connection: string | object, peers: Peers): Redis | Cluster {
  if (typeof connection === 'string') return clientWith({ url: connection }, peers);
  if ('duplicate' in connection) return connection as Redis | Cluster;
  const { url, ...given } = connection as Omit<RedisOptions, 'replyMapping'> & { readonly url?: string };
  const options = { ...given, lazyConnect: true };
  return url ? new peers.ioredis.Redis(url, options) : new peers.ioredis.Redis(options);
}

/** BullMQ 5 drops its listeners as it closes, and a connection that was still starting would then crash the process. */
async function closeQuietly(owner: object, closing: Promise<void>): Promise<void> {
  await closing;
  for (const name of ['connection', 'blockingConnection'])
    callMethod(read(owner, name), 'on', 'error', () => undefined);
}
