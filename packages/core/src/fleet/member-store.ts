/** What one exchange with the store gives a process. */
export interface MemberSync {
  /** The store's clock, in milliseconds since 1970. */
  readonly now: number;
  /** What was sent since the cursor, oldest first. */
  readonly messages: readonly string[];
  readonly cursor: string;
}

/** One process, as the store knows it. */
export interface StoredMember {
  readonly id: string;
  /** When it last reported, on the store's clock. */
  readonly reportedAt: number;
  readonly ageMs: number;
  /** Left out if it is no newer than the reader has. */
  readonly report: string | undefined;
}

/** Where the processes of a fleet leave their reports, and messages for each other. Each method is atomic. */
export interface MemberStore {
  /** Keeps the report, if there is one. With no cursor it gives no messages. */
  sync(id: string, report: string | undefined, cursor: string | undefined): Promise<MemberSync>;
  /** The processes that have reported in the last minutes, with the reports made at `since` or later. */
  read(since: number): Promise<StoredMember[]>;
  /** Returns whether the message was stored. It is dropped if it arrives after `notAfter`, as when a client kept it through an outage. */
  send(message: string, notAfter: number): Promise<boolean>;
  leave(id: string): Promise<unknown>;
}
