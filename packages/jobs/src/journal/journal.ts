import type { KeyUse } from '../../../core/src/internal.js';
import { CALL_UNIT, UNDO_PREFIX } from '../../../tools/src/internal.js';
import { type Entry, entryIn, type StoredArgs, type StoredEnding } from './stored-job.js';

type EntryOf<Type extends Entry['type']> = Extract<Entry, { type: Type }>;

/** What the journal says of one unit. */
export interface UnitState {
  readonly since: number;
  readonly args: StoredArgs | undefined;
  readonly secret: string | undefined;
  /** The run that began it and has not reported. Unless that is this one, its worker died. */
  openRun?: string;
  latestRun?: string;
  /** The runs before the latest that never reported. */
  lostRuns: number;
  tries: number;
  postponed?: EntryOf<'postponed'>;
  /** An earlier try may have had its effect. */
  wasInDoubt: boolean;
  callbackDueAt?: number;
  ended?: { readonly ending: StoredEnding; readonly by: string | undefined; readonly order: number };
}

/** A list that only grows. */
export interface Log {
  /** Resolves to the new length. */
  append(line: string): Promise<number>;
  readFrom(index: number): Promise<{ readonly logs: string[]; readonly count: number }>;
}

/**
 * All that has happened to one job. Entries are only appended and the first ending of a unit wins, so
 * workers and callbacks in different processes agree without a lock.
 */
export class Journal {
  readonly units = new Map<string, UnitState>();
  /** By unit, the idempotency keys that its tries have sent. */
  readonly keyUses = new Map<string, KeyUse[]>();
  /** The units that a run with numbered keys has begun. They keep those, also through a replay. */
  readonly numberedUnits = new Set<string>();
  length = 0;
  bytes = 0;
  /** How many callbacks and cancellations have come, each of which may give a waiting job more to do. */
  wakeUps = 0;
  isCancelled = false;
  /** The store has fewer lines than were read from it, as after a failover. */
  hasShrunk = false;
  wasReplayed = false;
  /** The latest death, and whether it still stands. */
  death: (EntryOf<'died'> & { readonly index: number; isOver?: boolean }) | undefined;
  private isClosed = false;
  /** What a replay dropped, in case its worker reports after all. */
  private readonly forgotten = new Map<string, UnitState>();

  private constructor(private readonly log: Log) {}

  get isDead(): boolean {
    return this.death !== undefined && !this.death.isOver;
  }

  /** How many workers have died in one unit that has not ended. Ask before this worker begins any. */
  get workerDeaths(): number {
    let most = 0;
    for (const { ended, lostRuns, openRun } of this.units.values())
      if (!ended) most = Math.max(most, lostRuns + (openRun ? 1 : 0));
    return most;
  }

  static async read(log: Log): Promise<Journal> {
    const journal = new Journal(log);
    await journal.catchUp();
    return journal;
  }

  /** Once this resolves, the state includes the entry and all that others wrote before it. */
  async append(entry: Entry): Promise<void> {
    const line = JSON.stringify(entry);
    const length = await this.log.append(line);
    if (length === this.length + 1) this.apply(line);
    else if (length > this.length) await this.catchUp();
  }

  async catchUp(): Promise<void> {
    const from = this.length;
    const { logs, count } = await this.log.readFrom(from);
    this.hasShrunk ||= count < from;
    for (const line of logs.slice(this.length - from)) this.apply(line);
  }

  private apply(line: string): void {
    const entry = entryIn(line);
    const index = this.length++;
    this.bytes += line.length;
    if (!entry) return;
    if (entry.type === 'died') this.death = { ...entry, index };
    else if (entry.type === 'revived' && this.death) this.death.isOver = true;
    else if (entry.type === 'replayed') this.replay(entry);
    else if (entry.type === 'cancelled') this.cancel();
    else if (entry.type === 'closed') this.isClosed = true;
    else if (entry.type === 'began') this.begin(entry);
    else if (entry.type === 'keyed') this.noteKey(entry);
    else if (entry.type === 'postponed' || entry.type === 'awaiting' || entry.type === 'ended')
      this.report(entry, index);
  }

  private cancel(): void {
    this.isCancelled ||= !this.isClosed && !this.isDead && !this.units.get(CALL_UNIT)?.ended;
    this.wakeUps += 1;
  }

  private noteKey({ of: unit, target, key, change }: EntryOf<'keyed'>): void {
    if (!this.keyUses.has(unit)) this.keyUses.set(unit, []);
    this.keyUses.get(unit)!.push({ target, key, change });
  }

  private begin({ unit, run, at, args, secret, keysByPayload }: EntryOf<'began'>): void {
    if (this.isCancelled && !unit.startsWith(UNDO_PREFIX)) return;
    if (!keysByPayload) this.numberedUnits.add(unit);
    const state = this.units.get(unit) ?? {
      since: at,
      args,
      secret,
      lostRuns: 0,
      tries: 0,
      wasInDoubt: false,
    };
    this.units.set(unit, state);
    if (state.openRun !== undefined && state.latestRun !== run) {
      state.wasInDoubt = true;
      state.lostRuns += 1;
    }
    state.latestRun = run;
    state.openRun ??= run;
  }

  private report(entry: EntryOf<'postponed' | 'awaiting' | 'ended'>, order: number): void {
    const isSuccess = entry.type === 'ended' && !('failure' in entry.ending);
    const state = this.units.get(entry.unit) ?? (isSuccess ? this.forgotten.get(entry.unit) : undefined);
    const isCallback = entry.type === 'ended' && entry.by !== undefined;
    if (!state || state.ended || (isCallback && this.isCancelled && entry.unit === CALL_UNIT)) return;
    // A line is stored twice if its connection dropped before the answer.
    if (entry.type === 'postponed' && !state.openRun) return;
    if (isCallback) this.wakeUps += 1;
    this.units.set(entry.unit, state);
    state.openRun = undefined;
    if (entry.type === 'ended') state.ended = { ending: entry.ending, by: entry.by, order };
    else if (entry.type === 'awaiting') state.callbackDueAt = entry.until;
    else
      Object.assign(state, {
        postponed: entry,
        tries: state.tries + (entry.isInterrupted ? 0 : 1),
        wasInDoubt: state.wasInDoubt || entry.isInDoubt,
      });
  }

  /** Forgets what did not succeed. Once undoing has begun, only the undoing is tried again. */
  private replay({ death }: EntryOf<'replayed'>): void {
    if (this.death?.index !== death || this.death.isOver) return;
    this.death.isOver = true;
    this.wasReplayed = true;
    // A person has found that the work was not done, so a new payload is no second try.
    this.keyUses.clear();
    const isUndoing = [...this.units.keys()].some((unit) => unit.startsWith(UNDO_PREFIX));
    this.isCancelled &&= isUndoing;
    for (const [unit, state] of this.units) {
      const { ended } = state;
      const hasSucceeded = ended !== undefined && !('failure' in ended.ending);
      if (hasSucceeded || (isUndoing && !unit.startsWith(UNDO_PREFIX))) continue;
      this.units.delete(unit);
      this.forgotten.set(unit, state);
    }
  }
}
