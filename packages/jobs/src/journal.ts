import type { KeyUse } from '../../core/src/internal.js';
import { UNDO_PREFIX } from '../../tools/src/internal.js';
import type { Entry, StoredArgs, StoredEnding } from './stored-job.js';

type EntryOf<Type extends Entry['type']> = Extract<Entry, { type: Type }>;

/** What the journal says of one unit. */
export interface UnitState {
  readonly since: number;
  readonly args: StoredArgs | undefined;
  readonly secret: string | undefined;
  /** The run that began it and has not reported. Unless that is this one, its worker died. */
  openRun?: string;
  rounds: number;
  postponed?: EntryOf<'postponed'>;
  /** An earlier round may have had its effect. */
  wasInDoubt: boolean;
  callbackDueAt?: number;
  ended?: { readonly ending: StoredEnding; readonly by: string | undefined; readonly order: number };
}

/** A list that only grows. */
export interface Log {
  /** Resolves to the new length. */
  append(line: string): Promise<number>;
  readFrom(index: number): Promise<string[]>;
}

/**
 * All that has happened to one job. Entries are only appended and the first ending of a unit wins, so
 * workers and callbacks in different processes agree without a lock.
 */
export class Journal {
  readonly units = new Map<string, UnitState>();
  /** By unit, the idempotency keys that its rounds have sent. */
  readonly keyUses = new Map<string, KeyUse[]>();
  /** The units that a run with numbered keys has begun. They keep those, also through a replay. */
  readonly numberedUnits = new Set<string>();
  length = 0;
  wasReplayed = false;
  /** The latest death, and whether it still stands. */
  death: (EntryOf<'died'> & { readonly index: number; isReplayed?: boolean }) | undefined;

  private constructor(private readonly log: Log) {}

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

  /** Says whether there was anything new. */
  async catchUp(): Promise<boolean> {
    const from = this.length;
    const lines = await this.log.readFrom(from);
    for (const line of lines.slice(this.length - from)) this.apply(line);
    return lines.length > 0;
  }

  private apply(line: string): void {
    const entry = JSON.parse(line) as Entry;
    const index = this.length++;
    if (entry.type === 'died') this.death = { ...entry, index };
    else if (entry.type === 'replayed') this.replay(entry);
    else if (entry.type === 'began') this.begin(entry);
    else if (entry.type === 'keyed') this.noteKey(entry);
    else this.report(entry, index);
  }

  private noteKey({ of: unit, target, key, change }: EntryOf<'keyed'>): void {
    if (!this.keyUses.has(unit)) this.keyUses.set(unit, []);
    this.keyUses.get(unit)!.push({ target, key, change });
  }

  private begin({ unit, run, at, args, secret, keysByPayload }: EntryOf<'began'>): void {
    if (!keysByPayload) this.numberedUnits.add(unit);
    const state = this.units.get(unit) ?? { since: at, args, secret, rounds: 0, wasInDoubt: false };
    this.units.set(unit, state);
    if (state.openRun !== undefined && state.openRun !== run) state.wasInDoubt = true;
    state.openRun ??= run;
  }

  private report(entry: EntryOf<'postponed' | 'awaiting' | 'ended'>, order: number): void {
    const state = this.units.get(entry.unit);
    if (!state || state.ended) return;
    state.openRun = undefined;
    if (entry.type === 'ended') state.ended = { ending: entry.ending, by: entry.by, order };
    else if (entry.type === 'awaiting') state.callbackDueAt = entry.until;
    else
      Object.assign(state, {
        postponed: entry,
        rounds: state.rounds + 1,
        wasInDoubt: state.wasInDoubt || entry.isInDoubt,
      });
  }

  /** Forgets what did not succeed. Once undoing has begun, only the undoing is tried again. */
  private replay({ death }: EntryOf<'replayed'>): void {
    if (this.death?.index !== death || this.death.isReplayed) return;
    this.death.isReplayed = true;
    this.wasReplayed = true;
    // A person has found that the work was not done, so a new payload is no second try.
    this.keyUses.clear();
    const isUndoing = [...this.units.keys()].some((unit) => unit.startsWith(UNDO_PREFIX));
    for (const [unit, { ended }] of this.units) {
      const hasSucceeded = ended !== undefined && !('failure' in ended.ending);
      if (!hasSucceeded && (!isUndoing || unit.startsWith(UNDO_PREFIX))) this.units.delete(unit);
    }
  }
}
