import type {
  ClaimResult,
  RecordClaim,
  RecordId,
  RecordState,
  RecordStore,
} from '../../../core/src/index.js';
import { now } from '../../../platform/src/internal.js';

const MAX_RECORDS = 100_000;
const MAX_CHARACTERS = 64 * 2 ** 20;
const SWEEP_EVERY_MS = 1_000;

interface Entry {
  readonly user: string | undefined;
  readonly fingerprint: string;
  holder: string | undefined;
  leaseEnd: number;
  expiresAt: number;
  answer: string | undefined;
}

/** Records for one process. When it is full it takes no more, since to forget one would let its work run twice. */
export class MemoryRecords implements RecordStore {
  private readonly entries = new Map<string, Entry>();
  private readonly counts = new Map<string | undefined, number>();
  private characters = 0;
  private sweptAt = -Infinity;

  async whyItForgets(): Promise<string> {
    return 'They are kept in memory';
  }

  async claim(claim: RecordClaim): Promise<ClaimResult> {
    const { key, user, fingerprint, holder } = claim;
    const entry = this.entryOf(key);
    if (entry && entry.fingerprint !== fingerprint) return { state: 'reused' };
    if (entry?.holder === holder && entry.answer === undefined) return { state: 'claimed' };
    const found = entry && stateOf(entry);
    if (found && found.state !== 'unknown') return found;
    if (entry && !claim.mayTakeOver) {
      const state = entry.holder ? 'abandoned' : 'unknown';
      entry.holder = undefined;
      return { state };
    }

    if (!entry && !this.hasRoomFor(claim)) return { state: 'full' };
    if (!entry) this.counts.set(user, (this.counts.get(user) ?? 0) + 1);
    this.entries.set(key, { user, fingerprint, holder, answer: undefined, ...leaseOf(claim) });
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
    this.characters += answer.length;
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

  private hasRoomFor({ user, maxPerUser }: RecordClaim): boolean {
    if (now() - this.sweptAt >= SWEEP_EVERY_MS) {
      this.sweptAt = now();
      for (const [key, { expiresAt }] of this.entries) if (this.sweptAt > expiresAt) this.forget(key);
    }
    const isUserFull = user !== undefined && (this.counts.get(user) ?? 0) >= maxPerUser;
    return !isUserFull && this.entries.size < MAX_RECORDS && this.characters < MAX_CHARACTERS;
  }

  private forget(key: string): true {
    const { user, answer } = this.entries.get(key)!;
    const left = this.counts.get(user)! - 1;
    if (left > 0) this.counts.set(user, left);
    else this.counts.delete(user);
    this.characters -= answer?.length ?? 0;
    this.entries.delete(key);
    return true;
  }
}

function leaseOf({ leaseMs, keepMs }: RecordClaim): Pick<Entry, 'leaseEnd' | 'expiresAt'> {
  return { leaseEnd: now() + leaseMs, expiresAt: now() + Math.max(leaseMs, keepMs) };
}

function stateOf({ answer, holder, leaseEnd }: Entry): RecordState {
  if (answer !== undefined) return { state: 'done', answer };
  return { state: holder && leaseEnd >= now() ? 'running' : 'unknown' };
}
