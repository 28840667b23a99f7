import { createHash, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  type ClaimResult,
  ConfigurationError,
  InfrastructureException,
  type RecordClaim,
  type RecordId,
  type RecordStore,
} from '../../../core/src/index.js';
import { currentTenant, outsideCall } from '../../../core/src/internal.js';
import type { FeatureContext } from '../../../nest/src/internal.js';
import {
  now,
  PendingWork,
  readInteger,
  RenewingLease,
  StoreTimeout,
} from '../../../platform/src/internal.js';
import type { AppSettings } from '../options/idempotent.options.js';
import type { IdempotencyRecord, IdempotencyRecords, KeyName } from './idempotency-records.js';
import { MemoryRecords } from './memory-records.js';
import {
  decodeResponse,
  encodeResponse,
  NOT_REPLAYABLE,
  type ResponseOrigin,
  type StoredResponse,
} from './stored-response.js';

const STORE_TIMEOUT_MS = 2_000;
const SAVE_ATTEMPTS = 30;
const SAVE_RETRY_MS = 1_000;
const MAX_WITHDRAWALS = 1_000;

const digestOf = (...parts: readonly unknown[]): string =>
  createHash('sha256').update(JSON.stringify(parts)).digest('base64url');

export function recordIdOf({ operation, key, scope, tenant }: KeyName): RecordId {
  const owner = tenant === undefined ? [] : [tenant];
  const user = scope === undefined ? undefined : digestOf(String(scope), ...owner);
  return { user, key: digestOf(operation, user, key, ...owner) };
}

function notStarted(message: string, cause?: unknown): Error {
  const options = { retryable: true, delivery: 'not-sent', retryAfter: 1_000, cause } as const;
  return new InfrastructureException('SERVICE_UNAVAILABLE', message, options);
}

const durabilityMessage = (place: string, problem: string): string =>
  `${place}: ${problem}. To accept that risk, as in development, set idempotency: { volatile: true }.`;

/** Claims and saves records in the app's store, with a timeout on every command. */
export class RecordRepository implements IdempotencyRecords {
  private readonly store: RecordStore | undefined;
  /** The claims whose responses have not been stored yet. */
  private readonly held = new PendingWork();
  /** The handler to name in an error. Set while the store's durability is still unchecked. */
  private uncheckedPlace: string | undefined;
  private withdrawals = 0;
  private readonly timeout = new StoreTimeout(STORE_TIMEOUT_MS);

  constructor(private readonly app: FeatureContext<AppSettings>) {
    const { store, idempotency } = app.settings;
    this.store = store?.records ?? (idempotency?.volatile ? new MemoryRecords() : undefined);
  }

  /** Rejects if the app must not start with this store. */
  async check(place: string): Promise<void> {
    const store = this.storeFor(place);
    if (this.app.settings.idempotency?.volatile) return;
    const problem = await store.whyItForgets().catch(({ message }: Error) => {
      this.uncheckedPlace = place;
      this.app.runtime.warnings.once('records', () => `${place}: ${message}.`);
    });
    if (problem) throw new ConfigurationError(durabilityMessage(place, problem));
  }

  async find(name: KeyName): Promise<IdempotencyRecord | undefined> {
    const id = recordIdOf(await this.storedName(name));
    const found = await this.run((store) => store.find(id));
    if (found?.state !== 'done') return found;
    return { state: 'done', status: readInteger(decodeResponse(found.answer), 'status') };
  }

  async release(name: KeyName): Promise<boolean> {
    const id = recordIdOf(await this.storedName(name));
    return this.run((store) => store.remove(id));
  }

  /** The name with its tenant, unless the key has a record from before the app had tenants, which holds for them all. */
  async storedName(name: KeyName): Promise<KeyName> {
    const tenant = name.tenant === undefined ? currentTenant(this.app.runtime) : name.tenant;
    if (tenant === undefined) return name;
    const earlier = { ...name, tenant: undefined };
    return (await this.run((store) => store.find(recordIdOf(earlier)))) ? earlier : { ...name, tenant };
  }

  claimFor(
    name: KeyName,
    given: Pick<RecordClaim, 'fingerprint' | 'content' | 'caller' | 'keepMs' | 'mayTakeOver'>,
  ): RecordClaim {
    const { lease = 15_000, maxPerUser = 100_000 } = this.app.settings.idempotency ?? {};
    return { ...recordIdOf(name), ...given, holder: randomUUID(), leaseMs: Math.ceil(lease), maxPerUser };
  }

  async claim(claim: RecordClaim): Promise<ClaimResult> {
    let sent: Promise<ClaimResult> | undefined;
    try {
      const found = await this.run((store) => (sent = store.claim(claim)));
      if (found.state === 'claimed' && this.uncheckedPlace) await this.checkLate(this.uncheckedPlace);
      return found;
    } catch (error) {
      if (sent) this.withdraw(claim, sent);
      throw error;
    }
  }

  /** Renews the lease until the response is known, and then stores that. With no response, the key is free again. */
  hold(claim: RecordClaim, response: Promise<StoredResponse | undefined>, origin: ResponseOrigin): void {
    const giveUpAt = now() + Math.max(claim.keepMs, 3_600_000);
    const lease = new RenewingLease({
      durationMs: claim.leaseMs,
      renew: async () => now() < giveUpAt && this.run((store) => store.renew(claim)),
    });
    const saved = response.then(
      (known) => this.save(claim, known && encodeResponse({ ...known, origin })),
      () => this.save(claim, encodeResponse(NOT_REPLAYABLE)),
    );
    void this.held.add(saved.finally(() => lease.release()));
  }

  /** Gives the last responses a moment to be stored. */
  drain(): Promise<void> {
    return this.held.drain(STORE_TIMEOUT_MS);
  }

  /** Checks the durability of a store that was down at startup, before any handler runs. */
  private async checkLate(place: string): Promise<void> {
    const problem = await outsideCall(() => this.store!.whyItForgets()).catch(() => undefined);
    if (problem) throw notStarted(durabilityMessage(place, problem));
    this.uncheckedPlace = undefined;
  }

  /** Cancels a claim that timed out. It may still reach the store, and would block a key whose work never began. */
  private withdraw(claim: RecordClaim, sent: Promise<unknown>): void {
    // On a connection that keeps its order, this frees the key before a repeat can find it taken.
    outsideCall(() => void this.store!.end(claim, undefined).catch(() => undefined));
    if (this.withdrawals >= MAX_WITHDRAWALS) return;
    // In a failover the claim is sent again, and so may arrive after that.
    this.withdrawals += 1;
    const end = (): Promise<boolean> => this.end(claim, undefined);
    void sent.then(end, end).finally(() => (this.withdrawals -= 1));
  }

  /** Tries until the store answers. Returns false if it never did, or if the claim no longer holds the record. */
  private async end(claim: RecordClaim, response: string | undefined): Promise<boolean> {
    for (let attempt = 1; attempt <= SAVE_ATTEMPTS; attempt++) {
      const hasEnded = await this.run((store) => store.end(claim, response)).catch(() => undefined);
      if (hasEnded !== undefined) return hasEnded;
      await sleep(SAVE_RETRY_MS, undefined, { ref: false });
    }
    return false;
  }

  private async save(claim: RecordClaim, response: string | undefined): Promise<void> {
    if (await this.end(claim, response)) return;
    this.app.runtime.warnings.everyMinute(
      'unsaved answer',
      () =>
        'The answer to a request with an idempotency key could not be stored, so a repeat may be told that its outcome is unknown.',
    );
  }

  private storeFor(place: string): RecordStore {
    if (this.store) return this.store;
    throw new ConfigurationError(
      `${place}: the app has no store for its records; add store: redisStore(client, { prefix }) or ` +
        'postgresStore({ connection, prefix }) to ResilienceModule.forRoot() ' +
        'or, for one process that may forget them, idempotency: { volatile: true }.',
    );
  }

  private async run<Result>(command: (store: RecordStore) => Promise<Result>): Promise<Result> {
    const store = this.storeFor('IdempotencyRecords');
    // The store's commands must not count as effects of the request.
    return this.timeout.run(
      () => outsideCall(() => command(store)),
      (problem, cause) => notStarted(`The store of idempotency records ${problem}`, cause),
    );
  }
}
