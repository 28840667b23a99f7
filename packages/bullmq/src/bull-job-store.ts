import type { Queue } from 'bullmq';
import type { Cluster, Redis, RedisOptions } from 'ioredis';
import type {
  ClaimedJob,
  JobConsumer,
  JobOutcome,
  JobRecord,
  JobStore,
  RunResult,
  StoredJob,
  StoreState,
} from '../../durable/src/internal.js';
import { ConfigurationError } from '../../errors/src/index.js';
import { callMethod, read, waitAtMost } from '../../platform/src/internal.js';
import { OwnConnection, whyItForgets } from '../../redis/src/internal.js';
import { type BullJob, jobIdOf, recordOf, ticketOf } from './bull-job.js';
import type { BullSettings } from './bull-jobs.options.js';
import { BullLog } from './bull-log.js';
import { coalesceWrites } from './coalesce-writes.js';
import type { Peers } from './load-bullmq.cjs';

const QUEUE_NAME = 'breakwater';
const CLOSE_WITHIN_MS = 3_000;
const CLEAN_EVERY_MS = 60_000;

const BULL_STATES = {
  ready: 'waiting',
  delayed: 'delayed',
  claimed: 'active',
  finished: 'completed',
  dead: 'failed',
} as const;
const STORE_STATES = new Map(
  Object.entries(BULL_STATES).map(([ours, bulls]): [string, StoreState] => [bulls, ours as StoreState]),
);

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
  }

  async check(): Promise<void> {
    const problem = this.settings.volatile ? undefined : await whyItForgets(this.client);
    if (!problem) return;
    throw new ConfigurationError(
      `bullJobs: ${problem}. To accept that risk, as in development, pass volatile: true.`,
    );
  }

  async add(job: StoredJob, delay: number): Promise<void> {
    await this.queue.add(job.name, job, { jobId: jobIdOf(job.ticket), delay });
  }

  async get(ticket: string): Promise<JobRecord | undefined> {
    const job = await this.queue.getJob(jobIdOf(ticket));
    return job && recordOf(job, this.logOf(job));
  }

  async stateOf(ticket: string): Promise<StoreState | undefined> {
    const state = await this.queue.getJobState(jobIdOf(ticket));
    return state === 'unknown' ? undefined : (STORE_STATES.get(state) ?? 'ready');
  }

  count(states: readonly StoreState[]): Promise<number> {
    return this.queue.getJobCountByTypes(...states.map((state) => BULL_STATES[state]));
  }

  async listTickets(state: StoreState, limit: number): Promise<string[]> {
    return (await this.queue.getRanges([BULL_STATES[state]], 0, limit - 1)).map(ticketOf);
  }

  async listDead(offset: number, limit: number): Promise<JobRecord[]> {
    const jobs: (BullJob | undefined)[] = await this.queue.getFailed(offset, offset + limit - 1);
    return jobs.flatMap((job) => (job ? recordOf(job, this.logOf(job)) : []));
  }

  async firstCopyOf(row: string, copy: string, keepMs: number): Promise<string> {
    const key = `${this.prefix}:${QUEUE_NAME}:outbox:${row}`;
    return (await this.client.eval(FIRST_COPY, 1, key, copy, keepMs)) as string;
  }

  consume(run: (job: ClaimedJob) => Promise<RunResult>): JobConsumer {
    const { concurrency, lockDuration, keepFinishedFor, peers } = this.settings;
    const worker = new peers.bullmq.Worker<StoredJob, JobOutcome>(
      QUEUE_NAME,
      async (job, token) => this.toBullResult(await run(this.claim(job, token!))),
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
    return {
      stop: () => {
        clearInterval(cleaner);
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

  private claim(job: BullJob, token: string): ClaimedJob {
    const log = this.logOf(job);
    return {
      ...recordOf(job, log),
      appendIfHeld: (lines) => log.appendIfHeld(token, lines),
      renew: async () => (await job.extendLock(token, this.settings.lockDuration)) === 1,
      saveProgress: (value) => job.updateProgress({ value }),
      delayUntil: (at) => job.moveToDelayed(at, token),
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
