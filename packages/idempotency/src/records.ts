import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  type ClaimResult,
  ConfigurationError,
  InfrastructureException,
  type RecordClaim,
  type RecordStore,
  type Store,
} from '../../core/src/index.js';
import { outsideCall, type Runtime } from '../../core/src/internal.js';
import { now, Patience, readInteger, waitAtMost } from '../../platform/src/internal.js';
import { type KeyName, recordIdOf } from './idempotency-key.js';
import type { IdempotencyRecord, IdempotencyRecords } from './idempotency-records.js';
import type { IdempotencySettings } from './idempotent.options.js';
import { MemoryRecords } from './storage/memory-records.js';
import { decodeAnswer, encodeAnswer, NOT_REPLAYABLE, type StoredAnswer } from './storage/stored-answer.js';

const ANSWER_WITHIN_MS = 2_000;
const SAVE_TRIES = 30;
const SAVE_PAUSE_MS = 1_000;
const MAX_WITHDRAWALS = 1_000;
const NOT_STARTED = { retryable: true, delivery: 'not-sent', retryAfter: 1_000 } as const;

const adviceOn = (place: string, problem: string): string =>
  `${place}: ${problem}. To accept that risk, as in development, set idempotency: { volatile: true }.`;

/** The app's way to its records. No request waits long for a store that is down. */
export class Records implements IdempotencyRecords {
  private readonly store: RecordStore | undefined;
  /** The claims that have not ended, each with the promise of its end. */
  private readonly held = new Set<Promise<void>>();
  /** Names a handler, for as long as the store has not been found to keep its records. */
  private uncheckedPlace: string | undefined;
  private withdrawals = 0;
  private readonly patience = new Patience(ANSWER_WITHIN_MS);

  constructor(
    private readonly runtime: Runtime,
    private readonly settings: IdempotencySettings = {},
    shared: Store | undefined,
  ) {
    this.store = shared?.records ?? (settings.volatile ? new MemoryRecords() : undefined);
  }

  /** Rejects if the app must not start with this store. */
  async check(place: string): Promise<void> {
    const store = this.storeFor(place);
    if (this.settings.volatile) return;
    const problem = await store.whyItForgets().catch(({ message }: Error) => {
      this.uncheckedPlace = place;
      this.runtime.warnings.once('records', () => `${place}: ${message}.`);
    });
    if (problem) throw new ConfigurationError(adviceOn(place, problem));
  }

  async find(name: KeyName): Promise<IdempotencyRecord | undefined> {
    const found = await this.ask((store) => store.find(recordIdOf(name)));
    if (found?.state !== 'done') return found;
    return { state: 'done', status: readInteger(decodeAnswer(found.answer), 'status') };
  }

  release(name: KeyName): Promise<boolean> {
    return this.ask((store) => store.remove(recordIdOf(name)));
  }

  claimFor(
    name: KeyName,
    given: Pick<RecordClaim, 'fingerprint' | 'content' | 'caller' | 'keepMs' | 'mayTakeOver'>,
  ): RecordClaim {
    const { lease = 15_000, maxPerUser = 100_000 } = this.settings;
    return { ...recordIdOf(name), ...given, holder: randomUUID(), leaseMs: Math.ceil(lease), maxPerUser };
  }

  async claim(claim: RecordClaim): Promise<ClaimResult> {
    let sent: Promise<ClaimResult> | undefined;
    try {
      const found = await this.ask((store) => (sent = store.claim(claim)));
      if (found.state === 'claimed' && this.uncheckedPlace) await this.checkLate(this.uncheckedPlace);
      return found;
    } catch (error) {
      if (sent) this.withdraw(claim, sent);
      throw error;
    }
  }

  /** Renews the lease until the answer is known, and then stores that. With no answer, the key is free again. */
  hold(claim: RecordClaim, answer: Promise<StoredAnswer | undefined>): void {
    const giveUpAt = now() + Math.max(claim.keepMs, 3_600_000);
    const renew = async (): Promise<void> => {
      const isOurs = now() < giveUpAt && (await this.ask((store) => store.renew(claim)).catch(() => true));
      if (!isOurs) clearInterval(timer);
    };
    const timer = setInterval(() => void renew(), claim.leaseMs / 3).unref();
    const ended = answer
      .then(
        (known) => this.save(claim, known && encodeAnswer(known)),
        () => this.save(claim, encodeAnswer(NOT_REPLAYABLE)),
      )
      .finally(() => (clearInterval(timer), this.held.delete(ended)));
    this.held.add(ended);
  }

  /** Gives the last answers a moment to be stored. */
  async drain(): Promise<void> {
    if (this.held.size > 0) await waitAtMost(ANSWER_WITHIN_MS, Promise.all(this.held));
  }

  /** The store was silent at the start, and has now answered. No work may begin if it forgets. */
  private async checkLate(place: string): Promise<void> {
    const problem = await outsideCall(() => this.store!.whyItForgets()).catch(() => undefined);
    if (problem)
      throw new InfrastructureException('SERVICE_UNAVAILABLE', adviceOn(place, problem), NOT_STARTED);
    this.uncheckedPlace = undefined;
  }

  /** A claim that was given up may still take effect, and would then stand for work that never began. */
  private withdraw(claim: RecordClaim, sent: Promise<unknown>): void {
    // On a connection that keeps its order, this frees the key before a repeat can find it taken.
    outsideCall(() => void this.store!.end(claim, undefined).catch(() => undefined));
    if (this.withdrawals >= MAX_WITHDRAWALS) return;
    // In a failover the claim is sent again, and so may arrive after that.
    this.withdrawals += 1;
    const end = (): Promise<boolean> => this.end(claim, undefined);
    void sent.then(end, end).finally(() => (this.withdrawals -= 1));
  }

  /** Tries until the store answers. Returns false if it never did, or if the record is not the claim's. */
  private async end(claim: RecordClaim, answer: string | undefined): Promise<boolean> {
    for (let tries = 1; tries <= SAVE_TRIES; tries++) {
      const hasEnded = await this.ask((store) => store.end(claim, answer)).catch(() => undefined);
      if (hasEnded !== undefined) return hasEnded;
      await sleep(SAVE_PAUSE_MS, undefined, { ref: false });
    }
    return false;
  }

  private async save(claim: RecordClaim, answer: string | undefined): Promise<void> {
    if (await this.end(claim, answer)) return;
    this.runtime.warnings.everyMinute(
      'unsaved answer',
      () =>
        'The answer to a request with an idempotency key could not be stored, so a repeat may be told that its outcome is unknown.',
    );
  }

  private storeFor(place: string): RecordStore {
    if (this.store) return this.store;
    throw new ConfigurationError(
      `${place}: the app has no store for its records; add store: redisStore(client, { prefix }) to ResilienceModule.forRoot() ` +
        'or, for one process that may forget them, idempotency: { volatile: true }.',
    );
  }

  private async ask<Answer>(question: (store: RecordStore) => Promise<Answer>): Promise<Answer> {
    const store = this.storeFor('IdempotencyRecords');
    // Our own commands are no effect of the request.
    return this.patience.ask(
      () => outsideCall(() => question(store)),
      (problem, cause) =>
        new InfrastructureException('SERVICE_UNAVAILABLE', `The store of idempotency records ${problem}`, {
          ...NOT_STARTED,
          cause,
        }),
    );
  }
}
