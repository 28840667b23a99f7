import type { KeyUse } from '../../../ledger/src/internal.js';
import { CALL_STEP, UNDO_PREFIX } from '../steps/step-runner.js';
import type { JobLog } from '../store/job-store.js';
import type { Entry, EntryOf, KeyScheme, Resumption } from './entry.js';
import { parseEntry } from './old-formats.js';
import { clearDoubt, hasSucceeded, reopen, type StepState, withEarlierDoubt } from './step-state.js';

/**
 * All that has happened to one job. Entries are only appended and the first ending of a step wins, so
 * workers and callbacks in different processes agree without a lock.
 */
export class Journal {
  readonly steps = new Map<string, StepState>();
  /** By step, the idempotency keys that its tries have sent. */
  readonly keyUses = new Map<string, KeyUse[]>();
  /** By step, how its keys are derived, if a line has said so. That holds through a replay too. */
  readonly keySchemes = new Map<string, KeyScheme>();
  length = 0;
  bytes = 0;
  /** How many callbacks and cancellations have come, each of which may give a waiting job more to do. */
  wakeUps = 0;
  isCancelled = false;
  /** The store has fewer lines than were read from it, as after a failover. */
  hasShrunk = false;
  wasReplayed = false;
  /** A person has replayed or resolved the job, which lifts its deadline. */
  wasResumedByPerson = false;
  hasExpired = false;
  /** By the index of each death that was resolved, the `by` of the resolution that counted. */
  readonly resolutions = new Map<number, string>();
  /** When a worker first had to leave the job for another, if none has run it since. */
  unrunnableSince: number | undefined;
  /** The latest death, and whether it still stands. */
  death: (EntryOf<'died'> & { readonly index: number; isOver?: boolean }) | undefined;
  private isClosed = false;
  /** What a replay dropped, in case its worker reports after all. */
  private readonly forgotten = new Map<string, StepState>();

  constructor(private readonly log: JobLog) {}

  get isDead(): boolean {
    return this.death !== undefined && !this.death.isOver;
  }

  get isUndoing(): boolean {
    return [...this.steps.keys()].some((stepId) => stepId.startsWith(UNDO_PREFIX));
  }

  /** How many workers have died in one step that has not ended. Ask before this worker begins any. */
  get workerDeaths(): number {
    let most = 0;
    for (const { ended, lostRuns, openRun } of this.steps.values())
      if (!ended) most = Math.max(most, lostRuns + (openRun ? 1 : 0));
    return most;
  }

  static async read(log: JobLog): Promise<Journal> {
    const journal = new Journal(log);
    await journal.catchUp();
    return journal;
  }

  /** Once this resolves, the state includes the entry and all that others wrote before it. */
  append(entry: Entry): Promise<unknown> {
    return this.appendThrough(([line]) => this.log.append(line!), [entry]);
  }

  /** The same through a write that may refuse, by giving no length. Returns whether the entries were stored. */
  async appendThrough(
    write: (lines: string[]) => Promise<number | undefined>,
    entries: readonly Entry[],
  ): Promise<boolean> {
    const lines = entries.map((entry) => JSON.stringify(entry));
    const length = await write(lines);
    if (length === undefined) return false;
    if (length === this.length + lines.length) for (const line of lines) this.apply(line);
    else if (length > this.length) await this.catchUp();
    return true;
  }

  async catchUp(): Promise<void> {
    const from = this.length;
    const { lines, length } = await this.log.readFrom(from);
    this.hasShrunk ||= length < from;
    for (const line of lines.slice(this.length - from)) this.apply(line);
  }

  private apply(line: string): void {
    const entry = parseEntry(line, this.steps.keys());
    const index = this.length++;
    this.bytes += line.length;
    if (!entry) return;
    if (entry.type === 'died') this.death = { ...entry, index };
    else if (entry.type === 'unrunnable') this.unrunnableSince ??= entry.at;
    else if (entry.type === 'revived') this.revive(entry);
    else if (entry.type === 'replayed') this.replay(entry);
    else if (entry.type === 'resolved') this.resolve(entry, index);
    else if (entry.type === 'expired') this.hasExpired = true;
    else if (entry.type === 'cancelled') this.cancel();
    else if (entry.type === 'closed') this.isClosed = true;
    else if (entry.type === 'began') this.begin(entry);
    else if (entry.type === 'keyed') this.noteKey(entry);
    else if (entry.type === 'postponed' || entry.type === 'awaiting' || entry.type === 'ended')
      this.report(entry, index);
  }

  private revive({ at, byPerson }: EntryOf<'revived'>): void {
    if (byPerson) this.liftDeadline();
    if (this.death) this.death.isOver = true;
    // The time in which no worker could run the job is not taken from its tries.
    if (at !== undefined)
      for (const state of this.steps.values()) state.since += at - (this.unrunnableSince ?? at);
    this.unrunnableSince = undefined;
  }

  private cancel(): void {
    this.isCancelled ||= !this.isClosed && !this.isDead && !this.steps.get(CALL_STEP)?.ended;
    this.wakeUps += 1;
  }

  private noteKey({ of: stepId, target, key, change }: EntryOf<'keyed'>): void {
    if (!this.keyUses.has(stepId)) this.keyUses.set(stepId, []);
    this.keyUses.get(stepId)!.push({ target, key, change });
  }

  private begin(entry: EntryOf<'began'>): void {
    const { unit: stepId, run, at, args, secret, keyScheme, tool, compensate, idempotent } = entry;
    this.unrunnableSince = undefined;
    if (this.isCancelled && !stepId.startsWith(UNDO_PREFIX)) return;
    if (keyScheme) this.keySchemes.set(stepId, keyScheme);
    const state = this.steps.get(stepId) ?? {
      since: at,
      args,
      secret,
      lostRuns: 0,
      tries: 0,
      turns: 0,
      wasInDoubt: false,
    };
    this.steps.set(stepId, state);
    state.tool ??= tool;
    state.compensate ??= compensate;
    state.secret ??= secret;
    if (state.openRun === undefined) state.idempotent = idempotent;
    else if (state.latestRun !== run) {
      state.wasInDoubt = true;
      state.lostRuns += 1;
    }
    state.latestRun = run;
    state.openRun ??= run;
  }

  private report(entry: EntryOf<'postponed' | 'awaiting' | 'ended'>, order: number): void {
    const isSuccess = entry.type === 'ended' && !('failure' in entry.ending);
    const state = this.steps.get(entry.unit) ?? (isSuccess ? this.forgotten.get(entry.unit) : undefined);
    const isCallback = entry.type === 'ended' && entry.by !== undefined;
    if (!state || state.ended || (isCallback && this.isCancelled && entry.unit === CALL_STEP)) return;
    // A line is stored twice if its connection dropped before the answer.
    if (entry.type === 'postponed' && !state.openRun) return;
    if (isCallback) this.wakeUps += 1;
    this.steps.set(entry.unit, state);
    state.openRun = undefined;
    if (entry.type === 'ended') {
      // A callback reports on the work itself, whichever try started that.
      const ending = isCallback ? entry.ending : withEarlierDoubt(entry.ending, state);
      state.ended = { ending, by: entry.by, order };
    } else if (entry.type === 'awaiting') state.callbackDueAt = entry.until;
    else
      Object.assign(state, {
        postponed: entry,
        since: state.since + (entry.excusedMs ?? 0),
        tries: state.tries + (entry.isInterrupted ? 0 : 1),
        turns: state.turns + (entry.turn ? 1 : 0),
        wasInDoubt: state.wasInDoubt || entry.isInDoubt,
      });
  }

  private replay(entry: EntryOf<'replayed'>): void {
    if (!this.isCurrent(entry)) return;
    this.isCancelled &&= this.isUndoing;
    this.resume(entry);
  }

  /** A cancellation still stands: the person has said what happened, and not that it is wanted. */
  private resolve(entry: EntryOf<'resolved'>, order: number): void {
    const state = this.steps.get(entry.unit);
    if (!state || !this.isCurrent(entry)) return;
    state.openRun = undefined;
    if (!hasSucceeded(state))
      state.ended = { ending: { result: entry.result }, by: undefined, order: state.ended?.order ?? order };
    this.resolutions.set(entry.death, entry.by);
    this.resume(entry);
  }

  /** Of two people who answer one dead letter, the first counts. */
  private isCurrent({ death }: Resumption): boolean {
    return this.isDead && this.death?.index === death;
  }

  private liftDeadline(): void {
    this.wasResumedByPerson = true;
    this.hasExpired &&= this.isUndoing;
  }

  /** Forgets what did not succeed, but no doubt that nobody has checked. Once undoing has begun, only that is tried again. */
  private resume({ unchecked }: Resumption): void {
    this.liftDeadline();
    this.death!.isOver = true;
    this.wasReplayed = true;
    this.unrunnableSince = undefined;
    const { isUndoing } = this;
    const uncheckedSteps = new Set(unchecked.units);
    for (const [stepId, state] of this.steps) {
      if (hasSucceeded(state)) continue;
      if (isUndoing && !stepId.startsWith(UNDO_PREFIX)) {
        if (!uncheckedSteps.has(stepId)) clearDoubt(state);
      } else if (uncheckedSteps.has(stepId)) reopen(stepId, state, unchecked.at);
      else this.forget(stepId, state);
    }
  }

  private forget(stepId: string, state: StepState): void {
    this.steps.delete(stepId);
    // A person has found that the work was not done, so a new payload is no second try.
    this.keyUses.delete(stepId);
    this.forgotten.set(stepId, state);
  }
}
