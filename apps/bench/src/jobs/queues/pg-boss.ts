import { PgBoss } from 'pg-boss';
import { CONCURRENCY, type OpenQueue } from '../queue.js';

/** It has no plans, and keeps no record of a job's start. */
export const open: OpenQueue = async (url, work) => {
  const boss = await new PgBoss(url).start();
  await boss.createQueue('bench');
  const options = { batchSize: CONCURRENCY, burstWhenBatchFull: true, pollingIntervalSeconds: 0.5 };
  await boss.work('bench', options, (jobs) => Promise.all(jobs.map(work)));
  return { submit: (_, input) => boss.send('bench', input), close: () => boss.stop() };
};
