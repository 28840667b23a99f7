import type {
  ClaimResult,
  RecordClaim,
  RecordId,
  RecordState,
  RecordStore,
} from '../../../core/src/index.js';
import { now } from '../../../platform/src/internal.js';

const MAX_RECORDS = 200_000;
const MAX_CHARACTERS = 128 * 2 ** 20;
const SWEEP_EVERY_MS = 1_000;

interface Entry extends Pick<RecordClaim, 'user' | 'caller' | 'content' | 'holder'> {
  /** A repeat has been told that the outcome is unknown. */
  isAbandoned: boolean;
  leaseEnd: number;
  expiresAt: number;
  answer: string | undefined;
}

/** A key from a `key` function has no `user`, and counts against its caller. */
const ownerOf = ({ user, caller }: Pick<RecordClaim, 'user' | 'caller'>): string => user ?? caller;

/** Records for one process. When it is full it takes no more, since to forget one would let its work run twice. */
export class MemoryRecords implements RecordStore {
  private readonly entries = new Map<string, Entry>();
  private readonly usageByOwner = new Map<string, { records: number; characters: number }>();
  private characters = 0;
  private sweptAt = -Infinity;

  async whyItForgets(): Promise<string> {
    return 'They are kept in memory';
  }

  async claim(claim: RecordClaim): Promise<ClaimResult> {
    const { key, user, caller, content, holder } = claim;
    const entry = this.entryOf(key);
    if (entry && entry.caller !== caller) return { state: 'other-caller' };
    if (entry && entry.content !== content) return { state: 'reused' };
    if (entry?.holder === holder && entry.answer === undefined) return { state: 'claimed' };
    const found = entry && stateOf(entry);
    if (found && found.state !== 'unknown') return found;
    if (entry && !claim.mayTakeOver) {
      const state = entry.isAbandoned ? 'unknown' : 'abandoned';
      entry.isAbandoned = true;
      return { state };
    }

    if (!entry && !this.hasRoomFor(claim)) return { state: 'full' };
    if (!entry) this.count(ownerOf(claim), 1, 0);
    this.entries.set(key, { user, caller, content, holder, answer: undefined, ...leaseOf(claim) });
    return { state: 'claimed' };
  }

  async renew(claim: RecordClaim): Promise<boolean> {
    const entry = this.entryOf(claim.key);
    if (entry?.holder !== claim.holder || entry.answer !== undefined) return false;
    Object.assign(entry, leaseOf(claim));
    return true;
  }

  async end({ key, holder, keepMs }: RecordClaim, answer: string | undefined): Promise<boolean> {
    const entry = this.entryOf(key);
    if (entry?.holder !== holder) return false;
    if (entry.answer !== undefined) return entry.answer === answer;
    if (answer === undefined) return this.forget(key);
    Object.assign(entry, { answer, expiresAt: now() + keepMs });
    this.count(ownerOf(entry), 0, answer.length);
    return true;
  }

  async find({ key }: RecordId): Promise<RecordState | undefined> {
    const entry = this.entryOf(key);
    return entry && stateOf(entry);
  }

  async remove({ key }: RecordId): Promise<boolean> {
    return this.entryOf(key) !== undefined && this.forget(key);
  }

  private entryOf(key: string): Entry | undefined {
    if (now() > (this.entries.get(key)?.expiresAt ?? Infinity)) this.forget(key);
    return this.entries.get(key);
  }

  /** No owner may use more space than is still free, so that one user who fills the store leaves room for the rest. */
  private hasRoomFor(claim: RecordClaim): boolean {
    if (now() - this.sweptAt >= SWEEP_EVERY_MS) {
      this.sweptAt = now();
      for (const [key, { expiresAt }] of this.entries) if (this.sweptAt > expiresAt) this.forget(key);
    }
    const { records = 0, characters = 0 } = this.usageByOwner.get(ownerOf(claim)) ?? {};
    if (claim.user !== undefined && records >= claim.maxPerUser) return false;
    return records < MAX_RECORDS - this.entries.size && characters < MAX_CHARACTERS - this.characters;
  }

  private count(owner: string, records: number, characters: number): void {
    const usage = this.usageByOwner.get(owner) ?? { records: 0, characters: 0 };
    usage.records += records;
    usage.characters += characters;
    this.characters += characters;
    if (usage.records > 0) this.usageByOwner.set(owner, usage);
    else this.usageByOwner.delete(owner);
  }

  private forget(key: string): true {
    const entry = this.entries.get(key)!;
    this.count(ownerOf(entry), -1, -(entry.answer?.length ?? 0));
    this.entries.delete(key);
    return true;
  }
}

function leaseOf({ leaseMs, keepMs }: RecordClaim): Pick<Entry, 'leaseEnd' | 'expiresAt' | 'isAbandoned'> {
  return { leaseEnd: now() + leaseMs, expiresAt: now() + Math.max(leaseMs, keepMs), isAbandoned: false };
}

function stateOf({ answer, leaseEnd }: Entry): RecordState {
  if (answer !== undefined) return { state: 'done', answer };
  return { state: leaseEnd >= now() ? 'running' : 'unknown' };
}
