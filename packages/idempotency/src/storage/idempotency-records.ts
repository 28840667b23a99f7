/** Identifies one record. */
export interface KeyName {
  /** The handler, as `Class.method`. */
  readonly operation: string;
  readonly key: string;
  /** The user's id, or what the `scope` function gave. Leave it out where keys are shared. */
  readonly scope?: string | number | undefined;
  /** In an app with tenants: whose key it is, or `null` for nobody's. Default: the current tenant. */
  readonly tenant?: string | null | undefined;
}

/** What is known of one key. */
export interface IdempotencyRecord {
  /** `'unknown'` means that its process died, and the work may have been done. */
  readonly state: 'running' | 'done' | 'unknown';
  /** The HTTP status of the response that is kept, if it has one. */
  readonly status?: number | undefined;
}

/** The records of `@Idempotent`, for an operator. Inject it. */
export abstract class IdempotencyRecords {
  abstract find(name: KeyName): Promise<IdempotencyRecord | undefined>;
  /** Lets the next request with this key run. Do so only if the work was not done. Resolves to false if there was no record. */
  abstract release(name: KeyName): Promise<boolean>;
}
