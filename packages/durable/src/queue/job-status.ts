import { overlay } from '../../../options/src/internal.js';
import { FAILED_FROM_OUTSIDE } from '../dead-letters/dead-letter-queue.js';
import type { Journal } from '../journal/journal.js';
import type { QueueConnection } from '../journal/queue-connection.js';
import type { StoredFailure } from '../journal/stored-failure.js';
import { CALL_STEP, stepNameOf, UNDO_PREFIX } from '../steps/step-runner.js';
import type { JobStore, StoreState } from '../store/job-store.js';
import type { StoredJob } from '../store/stored-job.js';
import { whyParked } from './waiting-jobs.js';

/** Where a job has got to. A `'queued'` job needs only a free worker, and `waitingFor` says what a `'waiting'` one needs. */
export type JobState = 'queued' | 'running' | 'waiting' | 'succeeded' | 'cancelled' | 'dead';

/** Where a queued call has got to. */
export interface JobStatus<Result = unknown> {
  readonly state: JobState;
  /** `cancel` was called, and the job is still stopping, waiting for a callback or being undone. */
  readonly isCancelling?: true | undefined;
  /** The latest value that the tool gave to `currentCall().progress`. */
  readonly progress?: unknown;
  /** For a plan that has not ended, the steps that have begun. */
  readonly steps?: Readonly<
    Record<
      string,
      'running' | 'waiting' | 'succeeded' | 'failed' | 'compensating' | 'compensated' | 'compensation-failed'
    >
  >;
  readonly waitingFor?: {
    /**
     * `'time'` is its `delay` or `at`, `'key'` other jobs of its key, and `'limit'` a rate limit or its tool's
     * `concurrency`. `'dead-letter'` is one before it in an ordered key, and `'worker'` one whose code can run it.
     */
    readonly reason: 'time' | 'key' | 'limit' | 'dead-letter' | 'retry' | 'callback' | 'worker';
    readonly step?: string | undefined;
    /** The start, the next try, or the end of the wait for a callback, in ISO 8601. */
    readonly until?: string;
    /** What the last try failed with. */
    readonly error?: JobStatus['error'];
  };
  /** The job succeeded, and its result was over `maxBytes`. */
  readonly isResultDropped?: true | undefined;
  /** As JSON. For a plan it is the plan's result, whose own `status` may be `'failed'`. */
  readonly result?: Result;
  /** What a client may be told of a dead one. */
  readonly error?: { readonly code: string; readonly message: string };
}

export async function statusOf(connection: QueueConnection, ticket: string): Promise<JobStatus | undefined> {
  // The state first, so that what is read after it is at least as new.
  const state = await connection.store.stateOf(ticket);
  const job = state && (await connection.store.get(ticket));
  if (!job) return undefined;
  const { progress } = job;
  if (state === 'finished') {
    const { result, isCancelled, isResultDropped } = job.outcome ?? {};
    return compact({ state: isCancelled ? 'cancelled' : 'succeeded', result, isResultDropped, progress });
  }

  const journal = await connection.journalOf(job);
  if (state === 'dead') {
    const { failure = FAILED_FROM_OUTSIDE, result } = journal.death ?? {};
    return compact({ state: 'dead', result, error: publicErrorOf(failure), progress });
  }
  if (isCleanlyCancelled(journal)) return { state: 'cancelled' };
  const waitingFor = await reasonToWait(connection.store, state, job.data, journal);
  return compact({
    state: waitingFor ? 'waiting' : state === 'claimed' ? 'running' : 'queued',
    isCancelling: journal.isCancelled || undefined,
    progress,
    steps: job.data.kind === 'plan' ? stepsOf(journal) : undefined,
    waitingFor,
  });
}

/** Leaves out the fields that are `undefined`. */
const compact = (status: JobStatus): JobStatus => overlay(status) as JobStatus;

const publicErrorOf = ({ code, publicMessage }: StoredFailure): JobStatus['error'] => ({
  code,
  message: publicMessage,
});

/** Nothing is left to stop or undo, so its state is known before any worker has looked. */
function isCleanlyCancelled({ isCancelled, steps }: Journal): boolean {
  const call = steps.get(CALL_STEP);
  return (
    isCancelled &&
    (steps.size === 0 || (call !== undefined && !call.openRun && !call.ended && !call.wasInDoubt))
  );
}

function stepsOf({ steps }: Journal): JobStatus['steps'] {
  const shown = [...steps].map(([stepId, { ended, openRun }]) => {
    const isUndoing = stepId.startsWith(UNDO_PREFIX);
    const [good, bad] = isUndoing
      ? (['compensated', 'compensation-failed'] as const)
      : (['succeeded', 'failed'] as const);
    const unfinished = isUndoing ? 'compensating' : openRun ? 'running' : 'waiting';
    return [stepNameOf(stepId)!, ended ? ('failure' in ended.ending ? bad : good) : unfinished] as const;
  });
  return Object.fromEntries(shown);
}

async function reasonToWait(
  store: JobStore,
  state: StoreState,
  job: StoredJob,
  journal: Journal,
): Promise<JobStatus['waitingFor']> {
  const { startAt = 0 } = job;
  if (startAt > Date.now() && journal.steps.size === 0)
    return { reason: 'time', until: new Date(startAt).toISOString() };
  if (state === 'parked') return { reason: await whyParked(store, job) };
  return state === 'delayed' ? waitOf(journal) : undefined;
}

/** The wait that ends first. */
function waitOf({ steps, unrunnableSince }: Journal): JobStatus['waitingFor'] {
  if (unrunnableSince !== undefined) return { reason: 'worker' };
  const waits = [...steps].flatMap(([stepId, { ended, callbackDueAt, postponed }]) => {
    const until = ended ? undefined : (callbackDueAt ?? postponed?.until);
    if (until === undefined) return [];
    const error = callbackDueAt === undefined ? publicErrorOf(postponed!.failure) : undefined;
    const isLimited = error && postponed!.turn;
    const reason = isLimited ? ('limit' as const) : error ? ('retry' as const) : ('callback' as const);
    return [{ reason, step: stepNameOf(stepId), until: new Date(until).toISOString(), error }];
  });
  return waits.toSorted((a, b) => a.until.localeCompare(b.until))[0] ?? { reason: 'worker' };
}
