import { Queue, Worker } from 'bullmq';
import { Redis } from 'ioredis';
import { CONCURRENCY, type OpenQueue } from '../queue.js';

export const open: OpenQueue = async (url, work) => {
  const connection = new Redis(url, { maxRetriesPerRequest: null });
  const queue = new Queue('bench', { connection });
  const worker = new Worker('bench', work, {
    connection,
    concurrency: CONCURRENCY,
    removeOnComplete: { age: 86_400 },
  });
  await worker.waitUntilReady();
  return {
    submit: (_, input) => queue.add('work', input),
    close: () => Promise.all([worker.close(), queue.close()]).then(() => connection.quit()),
  };
};
