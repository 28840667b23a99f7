import { createHash } from 'node:crypto';
import { ProgrammingException } from '../../../errors/src/index.js';
import { hashPayload } from './payload-hash.js';

const MAX_REMEMBERED = 10_000;
const OVERFLOW = 'overflow';

/** An idempotency key, and the way to say that it is being sent. */
export class IdempotencyKey {
  constructor(
    readonly value: string,
    /** Missing for a key that the user gave, or the random one of an outermost call. */
    private readonly derivation?: Derivation,
  ) {}

  /** Throws if it may be a second key for the same work. Returns the function that says it did not arrive. */
  use(): () => void {
    // To send a key is also to use each one that it follows from.
    const chain: Derivation[] = [];
    for (let each = this.derivation; each; each = each.from.derivation) chain.push(each);
    for (const each of chain) each.check();
    for (const each of chain.toReversed()) each.record(1);
    return () => chain.toReversed().forEach((each) => each.record(-1));
  }
}

interface Derivation {
  readonly from: IdempotencyKey;
  check(): void;
  record(change: KeyUse['change']): void;
}

/** A request, nested call or submission that wants a key. */
export interface KeyRequest {
  readonly target: string;
  readonly payload: unknown;
  /** How the user gives a key of their own here. */
  readonly advice: string;
}

/** One use of a key (1), or the news that it did not arrive (-1). Both texts are digests. */
export interface KeyUse {
  readonly target: string;
  readonly key: string;
  readonly change: 1 | -1;
}

/** Carries what was sent from one run of a call to the next, in another process perhaps. */
export interface KeyHistory {
  readonly earlier: readonly KeyUse[];
  /** An earlier run may have had its effect. */
  readonly wasInDoubt: boolean;
  record(use: KeyUse): void;
  /** Resolves once all that was recorded is stored. */
  flush(): Promise<void>;
}

interface Target {
  /** The uses that may have arrived. */
  arrivals: number;
  /** The newest key, and the attempts that have sent it. */
  last: string;
  sendersOfLast: WeakSet<object>;
}

/** The keys below one outermost call. The same payload gets the same key on every attempt, and no other does. */
export class IdempotencyKeys {
  /** An attempt has sent a key that an earlier one may have delivered. */
  hasRepeated = false;
  /** Each key, with its target. */
  private readonly known = new Map<string, string>();
  private readonly targets = new Map<string, Target>();
  /** By attempt, how often it has asked for each payload. */
  private readonly counts = new WeakMap<object, Map<string, number>>();

  constructor(readonly history: KeyHistory | undefined) {
    for (const use of history?.earlier ?? []) this.apply(use);
  }

  /** What a later run, in another process perhaps, must know. */
  get uses(): KeyUse[] {
    return [...this.known]
      .filter(([, target]) => this.targetOf(target).arrivals > 0)
      .map(([key, target]) => ({ target, key, change: 1 }));
  }

  issue(attempt: object, callKey: IdempotencyKey, request: KeyRequest): IdempotencyKey {
    const target = deriveKey(callKey.value, request.target);
    const payload = hashPayload(request.payload);
    const key = deriveKey(target, payload, this.count(attempt, target + payload));
    return new IdempotencyKey(key, {
      from: callKey,
      check: () => this.refuseSecondKey(attempt, target, key, request),
      record: (change) => {
        const state = this.targetOf(target);
        this.hasRepeated ||=
          change > 0 && state.arrivals > 0 && this.known.has(key) && !state.sendersOfLast.has(attempt);
        this.apply({ target, key, change });
        this.history?.record({ target, key, change });
        if (change > 0 && state.last === key) state.sendersOfLast.add(attempt);
      },
    });
  }

  /** Until a repeat has caught up, a new payload may be a new order, or the old one with a new timestamp. */
  private refuseSecondKey(attempt: object, target: string, key: string, request: KeyRequest): void {
    const { arrivals, last, sendersOfLast } = this.targetOf(target);
    if (arrivals === 0 || key === last || this.known.has(key) || sendersOfLast.has(attempt)) return;
    throw new ProgrammingException(
      `An earlier attempt may have reached ${request.target}, and this one has another payload, so it was not ` +
        `sent: a new idempotency key could do the work twice. Keep the payload the same, or ${request.advice}.`,
    );
  }

  private apply({ target, key, change }: KeyUse): void {
    const state = this.targetOf(target);
    state.arrivals += change;
    if (change < 0 || key === state.last || this.known.has(key)) return;
    if (this.known.size < MAX_REMEMBERED) this.known.set(key, target);
    state.last = key;
    state.sendersOfLast = new WeakSet();
  }

  private targetOf(target: string): Target {
    const name = boundedName(this.targets, target);
    if (!this.targets.has(name))
      this.targets.set(name, { arrivals: 0, last: '', sendersOfLast: new WeakSet() });
    return this.targets.get(name)!;
  }

  /** How often this attempt has asked for the same before. */
  protected count(attempt: object, what: string): number {
    const counts = this.counts.get(attempt) ?? new Map<string, number>();
    const name = boundedName(counts, what);
    const count = counts.get(name) ?? 0;
    this.counts.set(attempt, counts.set(name, count + 1));
    return count;
  }
}

/** Once a map is full, all further names share one entry. */
function boundedName(map: ReadonlyMap<string, unknown>, name: string): string {
  return map.size < MAX_REMEMBERED || map.has(name) ? name : OVERFLOW;
}

/** A key that follows from another, in the form of a UUID, which some APIs insist on. */
export function deriveKey(...parts: readonly (string | number)[]): string {
  const hex = createHash('sha256').update(JSON.stringify(parts)).digest('hex');
  return hex.replace(/^(.{8})(.{4})(.{3})(.{3})(.{12}).*/, '$1-$2-4$3-8$4-$5');
}
