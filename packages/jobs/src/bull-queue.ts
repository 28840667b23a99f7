import { type Job, Queue } from 'bullmq';
import { type Cluster, Redis, type RedisOptions } from 'ioredis';
import type { JobsSettings } from './jobs.options.js';
import { Journal } from './journal.js';
import { jobIdOf, type StoredJob } from './stored-job.js';

export const QUEUE_NAME = 'breakwater';

export type BullJob = Job<StoredJob, { readonly result?: unknown }>;

/** A worker must outwait any outage, or it could not note what it has done. */
const PATIENT = {
  maxRetriesPerRequest: null,
  enableOfflineQueue: true,
  commandTimeout: undefined,
  lazyConnect: false,
};

function connect(connection: JobsSettings['connection']): Redis | Cluster {
  if (typeof connection === 'string') return new Redis(connection, PATIENT);
  if ('isCluster' in connection && connection.isCluster) return (connection as Cluster).duplicate();
  if ('duplicate' in connection) return (connection as Redis).duplicate(PATIENT);
  const { url, ...options } = connection as Omit<RedisOptions, 'replyMapping'> & { readonly url?: string };
  return url ? new Redis(url, { ...options, ...PATIENT }) : new Redis({ ...options, ...PATIENT });
}

/** The BullMQ queue, on a connection of our own. */
export class BullQueue {
  readonly client: Redis | Cluster;
  readonly queue: Queue<BullJob>;

  constructor({ connection, prefix }: JobsSettings, onError: (error: unknown) => void) {
    this.client = connect(connection);
    this.client.on('error', onError);
    this.queue = new Queue<BullJob>(QUEUE_NAME, { connection: this.client, prefix }).on('error', onError);
  }

  job(ticket: string): Promise<BullJob | undefined> {
    return this.queue.getJob(jobIdOf(ticket));
  }

  journal(jobId: string): Promise<Journal> {
    return Journal.read({
      append: (line) => this.queue.addJobLog(jobId, line),
      readFrom: async (index) => (await this.queue.getJobLogs(jobId, index)).logs,
    });
  }

  /** A job that is not waiting any more needs no waking. */
  async wake(job: BullJob): Promise<void> {
    await job.promote().catch(() => undefined);
  }

  async close(): Promise<void> {
    await this.queue.close();
    this.client.disconnect();
  }
}
