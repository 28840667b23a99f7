import type { KeyUse } from '../../../ledger/src/internal.js';
import type { SqlQuery } from '../options/jobs.options.js';
import type { JobKind } from '../steps/job-definition.js';

export interface JobRequest {
  readonly ticket: string;
  readonly kind: JobKind;
  readonly name: string;
  readonly args: readonly unknown[];
  readonly idempotencyKey: string;
  /** The keys that it has already sent. */
  readonly keyUses?: readonly KeyUse[];
  /** The user chose the ticket, and may have used it for something else. */
  readonly isOwnTicket?: boolean;
  /** It goes to the outbox, through this. */
  readonly transaction?: SqlQuery | undefined;
}
