// Random jobs on several workers, through kills, retries, dead letters and cancellations. The seed fixes the jobs and
// their faults. The order of events is the machine's, and every order must pass.
import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { BusinessException } from 'nestjs-breakwater';
import { CuttingProxy } from '../../../libs/test-kit/src/cutting-proxy.js';
import { afterTest, hang, refused, sleep, until } from '../../../libs/test-kit/src/fixtures.js';
import {
  DEAD,
  describeOnEachJobStore,
  FINISHED,
  keyedJob,
  open,
} from '../../../libs/test-kit/src/job-stores.js';
import { startJobsApp } from '../../../libs/test-kit/src/jobs-app.js';
import { describeOnEachQueue, startQueue } from '../../../libs/test-kit/src/queues.js';

const SEEDS = (process.env.KEY_SEEDS ?? '1').split(',').map(Number);
const JOBS = 150;
const WORKERS = 3;
const MAX_KILLS = 4;
const LOCK_MS = 600;
const key = (input) => input.key;
const TOOLS = {
  charge: { queue: { key, ordered: true }, idempotent: true, circuitBreaker: { minimumCalls: 10_000 } },
  sync: { queue: { key, concurrency: 2 } },
  undo: { queue: { concurrency: 3 } },
};

const randomJob = fc.record({
  tool: fc.constantFrom('charge', 'charge', 'sync', 'sync', 'undo'),
  key: fc.constantFrom('a', 'a', 'b', 'c'),
  priority: fc.constantFrom('critical', undefined, 'background'),
  delay: fc.constantFrom(0, 0, 0, 30),
  ms: fc.integer({ min: 1, max: 10 }),
  /** What happens to each run in turn. After these it succeeds. */
  faults: fc.array(fc.constantFrom('retry', 'retry', 'retry', 'retry', 'die', 'kill'), { maxLength: 2 }),
  cancelAfterMs: fc.constantFrom(0, 50, ...Array.from({ length: 10 }, () => undefined)),
  isDiscarded: fc.boolean(),
});

/** Watches the runs of all workers, and notes each one that passes a limit or breaks an order. */
class Referee {
  problems = [];
  running = new Set();
  kills = 0;
  /** By group: the most jobs that ran at once, and the number of the latest. */
  peaks = new Map();
  latest = new Map();

  constructor(seed) {
    this.jobs = fc.sample(randomJob, { seed, numRuns: JOBS, unbiased: true }).map((job, number) => {
      const { key: hasKey, concurrency: limit = 1, ordered } = TOOLS[job.tool].queue;
      const group = hasKey ? `${job.tool} ${job.key}` : job.tool;
      return {
        ...job,
        faults: [...job.faults],
        number,
        ticket: String(number),
        group,
        limit,
        ordered,
        runs: 0,
      };
    });
  }

  /** Takes the job's time, and gives its fault. */
  async run(number, worker) {
    const job = this.jobs[number];
    const run = { job, worker };
    const { group } = job;
    this.running.add(run);
    job.runs += 1;
    const atOnce = [...this.running].filter((each) => each.job.group === group).length;
    if (atOnce > job.limit) this.problems.push(`${atOnce} jobs of ${group} ran at once`);
    if (job.ordered && number < this.latest.get(group))
      this.problems.push(`${number} ran after ${this.latest.get(group)}`);
    this.latest.set(group, number);
    this.peaks.set(group, Math.max(atOnce, this.peaks.get(group) ?? 0));
    await sleep(job.ms);
    this.running.delete(run);
    const fault = job.faults.shift();
    return fault !== 'kill' || this.kills++ < MAX_KILLS ? fault : undefined;
  }

  forget(worker) {
    for (const run of this.running) if (run.worker === worker) this.running.delete(run);
  }

  get verdict() {
    return {
      problems: this.problems,
      neverRan: this.jobs.filter(({ runs, cancelAfterMs }) => runs === 0 && cancelAfterMs === undefined),
      hadKills: this.kills > 0,
      ranSideBySide: Math.max(...this.peaks.values()) > 1,
    };
  }
}

const FAIR = { problems: [], neverRan: [], hadKills: true, ranSideBySide: true };

describeOnEachJobStore('consumers that lose their claims', () => {
  it.each(SEEDS)('pass no limit, break no order and strand no job (seed %i)', async (seed) => {
    const referee = new Referee(seed);
    const { store, consume } = open({ concurrency: 4, lockDuration: LOCK_MS });
    const work = async (job) => {
      if ((await job.appendIfHeld(['began'])) === undefined) return { state: 'delayed' };
      const fault = await referee.run(Number(job.data.ticket));
      if (fault === 'retry') await job.delayUntil(Date.now() + 20).catch(() => undefined);
      // A killed run leaves its claim to lapse.
      return fault === 'die' ? DEAD : fault ? { state: 'delayed' } : FINISHED;
    };
    for (let worker = 0; worker < WORKERS; worker++) consume(({ job, end }) => void work(job).then(end));

    for (const { ticket, group, limit, ordered, priority, delay, cancelAfterMs } of referee.jobs) {
      await store.add(keyedJob(ticket, { key: group, limit, ordered, priority }), ordered ? 0 : delay);
      // All that a store sees of a cancellation.
      if (cancelAfterMs !== undefined) await (await store.get(ticket)).wake();
    }
    await until(async () => {
      for (const job of await store.listDead(0, JOBS))
        await (referee.jobs[job.data.ticket].isDiscarded ? job.remove() : job.requeue());
      return (await store.count(['ready', 'parked', 'delayed', 'claimed', 'dead'])) === 0;
    });
    expect(referee.verdict).toEqual(FAIR);
  });
});

describeOnEachQueue('workers that are killed', () => {
  it.each(SEEDS)('pass no limit, break no order and strand no job (seed %i)', async (seed) => {
    const referee = new Referee(seed);
    const queue = await startQueue();
    const starts = [];
    // A worker that is killed is cut off from its store at once, and does nothing more.
    const startWorker = async () => {
      const proxy = await CuttingProxy.start(queue.port);
      afterTest(() => proxy.stop());
      const worker = { isKilled: false };
      const behave = async ({ args: [{ number }] }) => {
        const fault = worker.isKilled ? undefined : await referee.run(number, worker);
        if (fault === 'kill' && !worker.isKilled) {
          worker.isKilled = true;
          referee.forget(worker);
          proxy.stop();
          void worker.app?.close();
          starts.push(starts.at(-1).then(startWorker));
        }
        if (worker.isKilled) return hang();
        if (fault) throw fault === 'retry' ? refused() : new BusinessException('NO', 'No');
      };
      const url = queue.url.replace(`:${queue.port}`, `:${proxy.port}`);
      const settings = {
        concurrency: 4,
        lockDuration: LOCK_MS,
        drainFor: 0,
        retry: { delay: 20, maxDelay: 50 },
      };
      worker.app = await startJobsApp(url, { ...settings, tools: TOOLS, behave });
    };
    const { tools, deadLetters, resilience } = await startJobsApp(queue.url, { worker: false, tools: TOOLS });
    for (let worker = 0; worker < WORKERS; worker++) await starts[starts.push(startWorker()) - 1];

    const cancellations = [];
    for (const { tool, ticket, number, priority, delay, cancelAfterMs, ...job } of referee.jobs) {
      await tools.submit(tool, { number, key: job.key }, { ticket, priority, delay });
      if (cancelAfterMs !== undefined)
        cancellations.push(sleep(cancelAfterMs).then(() => tools.cancel(ticket)));
    }
    await Promise.all(cancellations);
    await until(async () => {
      for (const { id } of await deadLetters.list()) {
        const { isDiscarded, runs, cancelAfterMs } = referee.jobs[id];
        // A kill can leave a job in doubt just before its first run.
        await ((isDiscarded && runs > 0) || cancelAfterMs !== undefined
          ? deadLetters.discard(id)
          : deadLetters.replay(id));
      }
      return (await resilience.countBacklog()) === 0 && (await deadLetters.count()) === 0;
    });
    await starts.at(-1);
    expect(referee.verdict).toEqual(FAIR);
  });
});
