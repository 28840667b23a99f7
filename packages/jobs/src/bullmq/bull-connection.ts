import { setTimeout as sleep } from 'node:timers/promises';
import { type Job, Queue } from 'bullmq';
// By default, since a version that lacks the named export must get as far as the message that says so.
import ioredis, { type Cluster, type Redis, type RedisOptions } from 'ioredis';
import { callMethod, LRUCache, read, waitAtMost } from '../../../platform/src/internal.js';
import { OwnConnection, SilentConnectionError } from '../../../redis/src/internal.js';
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
const CLOSE_WITHIN_MS = 3_000;

/** One script, so that a failover cannot come between the write and the read. ARGV: the copy, how long to keep it. */
const FIRST_COPY = `
redis.call('SET', KEYS[1], ARGV[1], 'NX')
redis.call('PEXPIRE', KEYS[1], ARGV[2])
return redis.call('GET', KEYS[1])`;

/** A client that has these settings. It is only copied, and one that is made here never connects. */
function clientWith(connection: JobsSettings['connection']): Redis | Cluster {
  if (typeof connection === 'string') return clientWith({ url: connection });
  if ('duplicate' in connection) return connection as Redis | Cluster;
  const { url, ...given } = connection as Omit<RedisOptions, 'replyMapping'> & { readonly url?: string };
  const options = { ...given, lazyConnect: true };
  return url ? new ioredis.Redis(url, options) : new ioredis.Redis(options);
}

/** Sends a command again on the connection that replaces a silent one. Only for commands that may run twice. */
async function despiteSilence<Answer>(command: () => Promise<Answer>): Promise<Answer> {
  for (;;) {
    try {
      return await command();
    } catch (error) {
      if (!(error instanceof SilentConnectionError)) throw error;
    }
  }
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
  private readonly connection: OwnConnection;
  /** A plan is woken once per callback, and would otherwise read all its steps each time. */
  private readonly journals = new LRUCache<string, Journal>({
    maxSize: CACHED_JOURNAL_BYTES,
    sizeCalculation: ({ bytes }) => Math.max(bytes, LEAST_JOURNAL_BYTES),
  });

  constructor({ connection, prefix }: JobsSettings, onError: (error: unknown) => void) {
    this.connection = new OwnConnection(clientWith(connection), { refusedCommand: 'resend', onError });
    this.client = this.connection.client;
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
      // A worker that gave up on a write would leave finished work in doubt. The journal allows for a repeated line.
      journal = await Journal.read({
        append: (line) => despiteSilence(() => this.queue.addJobLog(id!, line)),
        readFrom: (index) => despiteSilence(() => this.queue.getJobLogs(id!, index)),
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
    return (await this.client.eval(FIRST_COPY, 1, key, copy, keepMs)) === copy;
  }

  /** A job that is not waiting any more needs no waking. */
  async wake(job: BullJob): Promise<void> {
    await despiteSilence(() => job.promote()).catch(() => undefined);
  }

  async close(): Promise<void> {
    await waitAtMost(CLOSE_WITHIN_MS, closeQuietly(this.queue, this.queue.close())).finally(() =>
      this.connection.close(),
    );
  }
}
