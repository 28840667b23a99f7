import { setTimeout as sleep } from 'node:timers/promises';
import { type Job, Queue } from 'bullmq';
// By default, since a version that lacks the named export must get as far as the message that says so.
import ioredis, { type Cluster, type Redis, type RedisOptions } from 'ioredis';
import { callMethod, read } from '../../../errors/src/internal.js';
import { LRUCache } from '../../../platform/src/internal.js';
import type { JobOutcome } from '../../../tools/src/internal.js';
import { Journal } from '../journal/journal.js';
import { jobIdOf, type StoredJob } from '../journal/stored-job.js';
import type { JobsSettings } from '../options/jobs.options.js';

export const QUEUE_NAME = 'breakwater';

export type BullJob = Job<StoredJob, JobOutcome>;

const CACHED_JOURNAL_BYTES = 32 * 2 ** 20;
/** With this, no more than 1,000 are kept. */
const LEAST_JOURNAL_BYTES = 32 * 2 ** 10;
const REVIVAL_TRIES = 20;
const REVIVAL_PAUSE_MS = 100;

/** A worker must outwait any outage, or it could not note what it has done. */
const PATIENT = {
  maxRetriesPerRequest: null,
  enableOfflineQueue: true,
  commandTimeout: undefined,
  lazyConnect: false,
  autoResendUnfulfilledCommands: true,
};

function connect(connection: JobsSettings['connection']): Redis | Cluster {
  if (typeof connection === 'string') return new ioredis.Redis(connection, PATIENT);
  if ('isCluster' in connection && connection.isCluster) return (connection as Cluster).duplicate();
  if ('duplicate' in connection) return (connection as Redis).duplicate(PATIENT);
  const { url, ...options } = connection as Omit<RedisOptions, 'replyMapping'> & { readonly url?: string };
  return url
    ? new ioredis.Redis(url, { ...options, ...PATIENT })
    : new ioredis.Redis({ ...options, ...PATIENT });
}

/** BullMQ 5 drops its listeners as it closes, and a connection that was still starting would then crash the process. */
export async function closeQuietly(owner: object, closing: Promise<void>): Promise<void> {
  await closing;
  for (const name of ['connection', 'blockingConnection'])
    callMethod(read(owner, name), 'on', 'error', () => undefined);
}

/** The BullMQ queue, on a connection of our own. */
export class BullConnection {
  readonly client: Redis | Cluster;
  readonly queue: Queue<BullJob>;
  readonly prefix: string;
  /** A plan is woken once per callback, and would otherwise read all its steps each time. */
  private readonly journals = new LRUCache<string, Journal>({
    maxSize: CACHED_JOURNAL_BYTES,
    sizeCalculation: ({ bytes }) => Math.max(bytes, LEAST_JOURNAL_BYTES),
  });

  constructor({ connection, prefix }: JobsSettings, onError: (error: unknown) => void) {
    this.client = connect(connection);
    this.client.on('error', onError);
    // BullMQ's scripts make keys of their own, which the client's prefix would miss.
    this.prefix = (this.client.options.keyPrefix ?? '') + prefix;
    this.client.options.keyPrefix = '';
    this.queue = new Queue<BullJob>(QUEUE_NAME, { connection: this.client, prefix: this.prefix }).on(
      'error',
      onError,
    );
  }

  job(ticket: string): Promise<BullJob | undefined> {
    return this.queue.getJob(jobIdOf(ticket));
  }

  async journal({ id, data }: BullJob): Promise<Journal> {
    // A ticket may be used again, and its idempotency key never is.
    const key = `${id} ${data?.idempotencyKey}`;
    let journal = this.journals.get(key);
    await journal?.catchUp();
    if (!journal || journal.hasShrunk) {
      journal = await Journal.read({
        append: (line) => this.queue.addJobLog(id!, line),
        readFrom: (index) => this.queue.getJobLogs(id!, index),
      });
    }
    // Taken out first, so that its size is counted anew.
    this.journals.delete(key);
    if (data?.kind === 'plan') this.journals.set(key, journal);
    return journal;
  }

  /** Queues a dead letter again, if it is one, because its worker has reported after all. */
  async revive(job: BullJob, journal: Journal): Promise<void> {
    if (!journal.isDead) return;
    await journal.append({ type: 'revived' });
    // The worker that makes it one may be a moment behind its own note.
    for (let tries = 0; tries < REVIVAL_TRIES; tries++) {
      if (await job.isFailed()) return job.retry('failed');
      await sleep(REVIVAL_PAUSE_MS, undefined, { ref: false });
    }
  }

  /** A relay that stalled may queue a row again after its job has been removed, when its ticket no longer stops that. */
  async isFirstCopy({ row, copy }: NonNullable<StoredJob['outbox']>, keepMs: number): Promise<boolean> {
    const key = `${this.prefix}:${QUEUE_NAME}:outbox:${row}`;
    const [, first] = await Promise.all([
      this.client.set(key, copy, 'NX'),
      this.client.get(key),
      this.client.pexpire(key, keepMs),
    ]);
    return first === copy;
  }

  /** A job that is not waiting any more needs no waking. */
  async wake(job: BullJob): Promise<void> {
    await job.promote().catch(() => undefined);
  }

  async close(): Promise<void> {
    await closeQuietly(this.queue, this.queue.close());
    this.client.disconnect();
  }
}
