import type { SqlQuery } from '../options/jobs.options.js';
import type { JobOutcome } from '../steps/job-definition.js';
import type { Group, ParkedCounts } from './placement.js';
import type { StoredJob } from './stored-job.js';

/**
 * Where a job is in its store. A `delayed` job becomes `ready` when it is due. A `claimed` job becomes `ready` again
 * if its claim is not renewed in time, however often that happens: the journal decides what may run again.
 * A job with a limit is `parked`, where another would be `ready`, until it has a slot. `Group` has the rules.
 */
export type StoreState = 'ready' | 'parked' | 'delayed' | 'claimed' | 'finished' | 'dead';

/**
 * The storage under one app's queue. A store keeps jobs and hands them out, and holds no rule about retries,
 * cancellation or doubt. Values come back as JSON would return them. Callers set their own time limits.
 */
export interface JobStore {
  /** Rejects with a `ConfigurationError` if the app must not start on this store. Any other error is only a warning. */
  check(): Promise<void>;
  /** Stores a job as `ready`, or as `delayed` if `delayMs` is over 0. Does nothing if its ticket is there, in any state. An ordered job has no delay. */
  add(job: StoredJob, delayMs: number): Promise<void>;
  /**
   * For a store in the app's own database: `add`, as a statement of the app's transaction. Returns whether the ticket
   * stands for other work, or `undefined` if what `transaction` returned does not tell.
   */
  addInTransaction?(job: StoredJob, delayMs: number, transaction: SqlQuery): Promise<boolean | undefined>;
  get(ticket: string): Promise<JobRecord | undefined>;
  /** The data of those of the jobs that exist, in any order. */
  readMany(tickets: readonly string[]): Promise<StoredJob[]>;
  stateOf(ticket: string): Promise<StoreState | undefined>;
  /** Here and in `listTickets`, a job that could have a slot may pass for `parked` until a consumer has looked at it. */
  count(states: readonly StoreState[]): Promise<number>;
  countParked(): Promise<ParkedCounts>;
  /** Whether a `dead` job holds the slot of an ordered group. */
  hasDeadHolder(group: Group): Promise<boolean>;
  /** Up to `limit` tickets, in any order. */
  listTickets(state: StoreState, limit: number): Promise<string[]>;
  /** The latest to die comes first. */
  listDead(offset: number, limit: number): Promise<JobRecord[]>;
  /** Atomically stores `copy` for an outbox row that has none, and returns the stored one. Each call keeps it for `keepMs` more. */
  firstCopyOf(row: string, copy: string, keepMs: number): Promise<string>;
  /**
   * Claims `ready` jobs, by priority and then oldest first, and runs up to `concurrency` at once, each for a claim of `lockDuration`.
   * `run` never rejects. Its result is stored only if the claim still holds. While a consumer runs, `finished` jobs
   * are removed after `keepFinishedFor`. Dead ones stay.
   */
  consume(run: (job: ClaimedJob) => Promise<RunResult>): JobConsumer;
  /** Frees this app's connections and timers, and may be called twice. The jobs stay. */
  close(): Promise<void>;
}

/** A job as it was read. Its fields are copies from that moment, and its methods act on the job as it is now. */
export interface JobRecord {
  readonly data: StoredJob;
  /** The latest value given to `saveProgress`, in any run. */
  readonly progress: unknown;
  /** Set once the job is `finished`. */
  readonly outcome: JobOutcome | undefined;
  /** When the job finished or died, or else when it was added, in milliseconds since 1970. */
  readonly changedAt: number;
  readonly log: JobLog;
  /** Makes a `delayed` job `ready`, and does nothing to any other. Never rejects. */
  wake(): Promise<void>;
  /** Makes a `dead` job `ready`, with its log. Returns false, and does nothing, if the job is not dead. */
  requeue(): Promise<boolean>;
  /** Takes a `parked` job out of its line as `finished`, and does nothing to any other. */
  finishParked(outcome: JobOutcome): Promise<void>;
  /** Deletes a `dead` job and its log, which frees its ticket. Does nothing if the job is not dead. */
  remove(): Promise<void>;
}

/**
 * The lines of a job's journal. Any process may append, in any state and with no claim, and all see one order.
 * Reads and writes wait through an outage, until the store closes, since giving up would leave finished work in doubt.
 * So a line may be stored twice if a connection drops. The log of a removed job reads as empty.
 */
export interface JobLog {
  /** Resolves to the log's new length, once the line is stored. */
  append(line: string): Promise<number>;
  /** The lines from `index` on, and the length of the whole log. */
  readFrom(index: number): Promise<{ readonly lines: string[]; readonly length: number }>;
}

/** A job that one worker holds. The store never renews a claim by itself. */
export interface ClaimedJob extends JobRecord {
  /** True if the store knows that the log was empty at the claim, which saves the worker a read. */
  readonly hadEmptyLog?: boolean;
  /** Makes the claim last `lockDuration` from now. Returns false if it has been lost. */
  renew(): Promise<boolean>;
  /** Appends the lines in one write, and returns the log's new length. If the claim has lapsed, it stores none. */
  appendIfHeld(lines: readonly string[]): Promise<number | undefined>;
  saveProgress(value: unknown): Promise<void>;
  /** Ends the claim, and makes the job `delayed` until a time by `Date.now()`, which may be past. Rejects if the claim has been lost. */
  delayUntil(at: number): Promise<void>;
}

/** How a run ended. After `delayed`, the store does nothing more: the run has called `delayUntil`, or tried to. */
export type RunResult =
  | { readonly state: 'finished'; readonly outcome: JobOutcome }
  | { readonly state: 'dead'; readonly code: string }
  | { readonly state: 'delayed' };

export interface JobConsumer {
  /** Claims no more jobs. Resolves once the running ones have ended and their results are stored, or sooner if the store is down. */
  stop(): Promise<void>;
}
