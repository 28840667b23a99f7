// Runs one suite on every `JobStore`, with consumers whose runs the test controls.
/* oxlint-disable no-restricted-imports -- A store has no public entry. */
import { randomUUID } from 'node:crypto';
import { afterAll, beforeAll, beforeEach, describe } from '@jest/globals';
import { BullJobStore } from '../../../packages/bullmq/src/bull-job-store.js';
import { bullSettings } from '../../../packages/bullmq/src/bull-jobs.options.js';
import type {
  ClaimedJob,
  JobConsumer,
  JobRecord,
  JobStore,
  RunResult,
  StoreState,
} from '../../../packages/durable/src/store/job-store.js';
import type { StoredJob } from '../../../packages/durable/src/store/stored-job.js';
import { MemoryJobStore } from '../../../packages/jobs/src/memory/memory-job-store.js';
import { Database } from '../../../packages/postgres/src/connection/database.js';
import { PostgresJobStore } from '../../../packages/postgres/src/jobs/postgres-job-store.js';
import type { Postgres } from '../../servers/src/postgres-server.js';
import { RedisServer } from '../../servers/src/redis-server.js';
import { afterTest, until } from './fixtures.js';
import { describeWithPostgres, startPostgres } from './postgres.js';
import { describeWithRedis } from './redis.js';

export const HOUR_MS = 3_600_000;
export const STATES: readonly StoreState[] = ['ready', 'delayed', 'claimed', 'finished', 'dead'];
export const FINISHED: RunResult = { state: 'finished', outcome: { result: 'done' } };
export const DEAD: RunResult = { state: 'dead', code: 'BROKEN' };
const DEFAULTS = { concurrency: 10, lockDuration: 30_000, keepFinishedFor: HOUR_MS };

type Settings = typeof DEFAULTS;

interface Run {
  readonly job: ClaimedJob;
  readonly end: (result: RunResult) => void;
}

export const jobOf = (ticket: string, value: unknown = 'input'): StoredJob => ({
  format: 1,
  ticket,
  kind: 'tool',
  name: 'charge',
  args: [{ value }],
  idempotencyKey: `key of ${ticket}`,
});

/** A job of the key that is its ticket's first letter. */
export const keyedJob = (ticket: string, fields?: Partial<StoredJob>): StoredJob => ({
  ...jobOf(ticket),
  format: 2,
  key: ticket[0],
  limit: 1,
  ...fields,
});

export const orderedJob = (ticket: string, fields?: Partial<StoredJob>): StoredJob =>
  keyedJob(ticket, { ordered: true, ...fields });

export const ticketsOf = (jobs: readonly JobRecord[]): string[] => jobs.map(({ data }) => data.ticket);

export async function putOff({ job, end }: Run): Promise<void> {
  await job.delayUntil(Date.now() + HOUR_MS);
  end({ state: 'delayed' });
}

/** A store, and consumers whose runs last until the test ends them. */
class StoreUnderTest {
  readonly runs: Run[] = [];

  constructor(readonly store: JobStore) {
    afterTest(() => store.close());
  }

  readonly consume = (onRun?: (run: Run) => void): JobConsumer => {
    let isOver = false;
    const consumer = this.store.consume(
      (job) =>
        new Promise((end) => {
          // A claim may be under way when the test ends.
          if (isOver) return end(FINISHED);
          this.runs.push({ job, end });
          onRun?.({ job, end });
        }),
    );
    afterTest(() => {
      isOver = true;
      const stopped = consumer.stop();
      for (const { end } of this.runs) end(FINISHED);
      return stopped;
    });
    return consumer;
  };

  readonly nthRun = async (count: number): Promise<Run> => {
    await until(() => this.runs.length >= count);
    return this.runs[count - 1]!;
  };

  /** The tickets of all runs so far. */
  readonly started = (): string => ticketsOf(this.runs.map(({ job }) => job)).join(' ');

  /** Ends each run in turn until there have been this many, and gives their tickets. */
  readonly finishRuns = async (count: number): Promise<string> => {
    for (let run = 1; run <= count; run++) (await this.nthRun(run)).end(FINISHED);
    return this.started();
  };

  readonly reach = (ticket: string, state: StoreState | undefined): Promise<void> =>
    until(async () => (await this.store.stateOf(ticket)) === state);

  readonly addAll = async (...jobs: StoredJob[]): Promise<void> => {
    for (const job of jobs) await this.store.add(job, 0);
  };

  /** Takes a new job through one run. A consumer must be running. */
  readonly addAndEnd = async (ticket: string, result: RunResult): Promise<JobRecord | undefined> => {
    const count = this.runs.length + 1;
    await this.addAll(jobOf(ticket));
    (await this.nthRun(count)).end(result);
    await this.reach(ticket, result.state);
    return this.store.get(ticket);
  };

  readonly addInEachState = async (): Promise<void> => {
    this.consume();
    await this.addAndEnd('finished', FINISHED);
    await this.addAndEnd('dead', DEAD);
    await this.addAll(jobOf('claimed'));
    await this.nthRun(3);
    await this.store.add(jobOf('delayed'), HOUR_MS);
    await this.addAll(jobOf('ready'));
  };

  readonly states = (): Promise<unknown[]> => Promise.all(STATES.map((ticket) => this.store.stateOf(ticket)));
}

let createStore: (settings: Settings) => JobStore;

/** An empty store of the kind that the enclosing `describeOnEachJobStore` is testing. */
export const open = (settings?: Partial<Settings>): StoreUnderTest =>
  new StoreUnderTest(createStore({ ...DEFAULTS, ...settings }));

export function describeOnEachJobStore(title: string, tests: () => void): void {
  const testWith = (create: typeof createStore): void => {
    beforeEach(() => void (createStore = create));
    tests();
  };

  describe(`in memory, ${title}`, () => {
    testWith((settings) => new MemoryJobStore({ ...settings, maxJobs: 1_000 }));
  });

  describeWithRedis(`on BullMQ, ${title}`, () => {
    let redis: RedisServer;
    beforeAll(async () => void (redis = await RedisServer.start()));
    afterAll(() => redis.stop());
    testWith((settings) => {
      const options = { ...settings, connection: redis.url, prefix: randomUUID(), volatile: true };
      return new BullJobStore(bullSettings(options), () => undefined);
    });
  });

  describeWithPostgres(`on PostgreSQL, ${title}`, () => {
    let postgres: Postgres;
    beforeAll(async () => void (postgres = await startPostgres()));
    afterAll(() => postgres.stop());
    testWith((settings) => {
      const connection = `postgres://test@127.0.0.1:${postgres.port}/postgres`;
      const database = new Database({ connection }, 'test');
      return new PostgresJobStore(
        database,
        { ...settings, queueName: randomUUID(), volatile: true },
        () => undefined,
      );
    });
  });
}
