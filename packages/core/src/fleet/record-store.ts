/** Names one idempotency record. Both texts are digests. */
export interface RecordId {
  /** The caller whose records count against one bound. Missing where keys are shared. */
  readonly user: string | undefined;
  readonly key: string;
}

/** One request's bid to be the first with its key. Times are in milliseconds. */
export interface RecordClaim extends RecordId {
  /** A digest of who is calling. A claim by another caller gets `'other-caller'`, whatever the record's state. */
  readonly caller: string;
  /** A digest of what must be equal in a repeat. A claim with another gets `'reused'`. */
  readonly content: string;
  /** The digest that a record of version 1, which has neither of those, is compared by. */
  readonly fingerprint: string;
  /** Random, and needed for every later change of the record. */
  readonly holder: string;
  readonly leaseMs: number;
  readonly keepMs: number;
  readonly maxPerUser: number;
  /** The claim may replace a holder whose lease has expired. */
  readonly mayTakeOver: boolean;
}

/** The state of a record. `'unknown'` means that its lease expired with no response stored. */
export type RecordState =
  { readonly state: 'running' | 'unknown' } | { readonly state: 'done'; readonly answer: string };

/** `'abandoned'` is the first `'unknown'` of a record. `'full'` means that there is no room for another. */
export type ClaimResult =
  RecordState | { readonly state: 'claimed' | 'reused' | 'other-caller' | 'abandoned' | 'full' };

/** Where `@Idempotent` keeps its records. Each method is atomic. */
export interface RecordStore {
  /** Why it may lose records, if it is known to. It rejects if it cannot tell. */
  whyItForgets(): Promise<string | undefined>;
  claim(claim: RecordClaim): Promise<ClaimResult>;
  /** Returns whether the record is still the holder's. It stays so after the lease has expired, until another claim takes it over. */
  renew(claim: RecordClaim): Promise<boolean>;
  /** Stores the response or, with none, deletes the record. It changes nothing and returns false if the record is no longer the holder's. */
  end(claim: RecordClaim, answer: string | undefined): Promise<boolean>;
  find(id: RecordId): Promise<RecordState | undefined>;
  /** Returns whether there was a record. */
  remove(id: RecordId): Promise<boolean>;
}
