import { randomUUID } from 'node:crypto';
import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  type ClaimedJob,
  type JobConsumer,
  type JobsSettings,
  runInRootContext,
  type RunResult,
} from '../../../durable/src/internal.js';
import { exponentialDelay, PendingWork, startTimer, waitAtMost } from '../../../platform/src/internal.js';
import { hidden } from '../connection/database.js';
import { HINT_AT_MOST_EVERY_MS, type JobConnection, retryDelay } from './job-connection.js';
import { listenForJobs } from './job-listener.js';
import { type JobRow, PostgresClaimedJob } from './postgres-job.js';

/** After a hint or a job, the next poll comes soon: some jobs send no hint, and a transaction may commit late. */
const FIRST_POLL_MS = 2 * HINT_AT_MOST_EVERY_MS;
const POLL_GROWTH = 4;
const IDLE_POLL_MS = 1_500;
const LAST_RESULTS_MS = 3_000;
const EXCHANGE = 'select * from breakwater.exchange_jobs($1, $2, $3, $4, $5, $6, $7, $8)';

type ExchangedRow =
  (JobRow & { readonly logLength: number }) | { readonly id: null; readonly dueInMs: number };

interface EndedRun {
  readonly job: PostgresClaimedJob;
  readonly state: 'finished' | 'dead' | 'ready';
  readonly outcome?: string | undefined;
}

/** Runs a queue's ready jobs. One statement at a time stores the results so far, and claims jobs for the free slots. */
export class PostgresConsumer implements JobConsumer {
  private readonly running = new PendingWork();
  /** No job is claimed before these are stored, so there are never more than `concurrency`. */
  private readonly ended: EndedRun[] = [];
  private readonly stopping = new AbortController();
  private readonly loop: Promise<void>;
  private quietPolls = 0;
  private isWoken = false;
  private endPause: (() => void) | undefined;

  constructor(
    private readonly connection: JobConnection,
    private readonly settings: Pick<JobsSettings, 'concurrency' | 'lockDuration'>,
    private readonly run: (job: ClaimedJob) => Promise<RunResult>,
  ) {
    this.loop = runInRootContext(() => this.work());
  }

  async stop(): Promise<void> {
    this.stopping.abort();
    this.wake();
    await this.running.settled();
    await waitAtMost(LAST_RESULTS_MS, this.loop);
  }

  private get isDone(): boolean {
    const isDrained = this.stopping.signal.aborted && this.running.size === 0 && this.ended.length === 0;
    return isDrained || this.connection.isClosed;
  }

  private get freeSlots(): number {
    return this.stopping.signal.aborted ? 0 : this.settings.concurrency - this.running.size;
  }

  private readonly wake = (): void => {
    this.isWoken = true;
    this.quietPolls = 0;
    this.endPause?.();
  };

  private async work(): Promise<void> {
    const { connection, stopping } = this;
    connection.onHint.add(this.wake);
    void hidden(() => listenForJobs(connection, stopping.signal));
    for (let failures = 0; !this.isDone;) {
      this.isWoken = false;
      try {
        const pauseMs = await this.exchange();
        failures = 0;
        if (!this.isDone) await this.pause(pauseMs);
      } catch (error) {
        connection.onError(error);
        this.isWoken = false;
        if (!this.isDone) await this.pause(retryDelay(++failures));
      }
    }
    connection.onHint.delete(this.wake);
    stopping.abort();
  }

  /** Returns how long to wait before the next exchange, unless something happens. */
  private async exchange(): Promise<number> {
    const { connection, freeSlots } = this;
    const { lockDuration } = this.settings;
    const [ended, claim] = [[...this.ended], randomUUID()];
    if (freeSlots === 0 && ended.length === 0) return IDLE_POLL_MS;
    // If the answer is lost, the jobs that were claimed come back when their claims lapse.
    const rows = await connection.query<ExchangedRow>(
      EXCHANGE,
      [
        connection.queue,
        freeSlots,
        claim,
        lockDuration,
        ended.map(({ job }) => job.id),
        ended.map(({ job }) => job.claim),
        ended.map(({ state }) => state),
        ended.map(({ outcome }) => outcome),
      ],
      false,
    );
    this.ended.splice(0, ended.length);

    let pauseMs = IDLE_POLL_MS;
    for (const row of rows) {
      if (row.id === null) pauseMs = Math.min(pauseMs, Math.ceil(row.dueInMs));
      else this.start(new PostgresClaimedJob(connection, row, claim, lockDuration));
    }
    return Math.min(pauseMs, exponentialDelay(FIRST_POLL_MS, ++this.quietPolls, POLL_GROWTH));
  }

  private start(job: PostgresClaimedJob): void {
    this.quietPolls = 0;
    if (this.stopping.signal.aborted) {
      this.ended.push({ job, state: 'ready' });
      return this.wake();
    }
    const run = this.run(job).then((result) => {
      if (result.state === 'delayed') return;
      const outcome = result.state === 'finished' ? JSON.stringify(result.outcome) : undefined;
      this.ended.push({ job, state: result.state, outcome });
    });
    void this.running.add(run).then(this.wake);
  }

  private async pause(ms: number): Promise<void> {
    if (!this.isWoken) {
      await new Promise<void>((resolve) => {
        const cancel = startTimer(Math.max(ms, 1), resolve);
        this.endPause = () => (cancel(), resolve());
      });
      this.endPause = undefined;
    }
    // The runs that end in this turn of the event loop share one statement.
    await nextTurn();
  }
}
