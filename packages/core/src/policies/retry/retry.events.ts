import type { Hazard } from '../../../../ledger/src/internal.js';

/** Why a failure that might have been retried was not. */
export type WithheldReason =
  | Hazard['reason']
  | 'unrecognised'
  | 'max-delay'
  | 'deadline'
  | 'circuit-open'
  | 'shutdown'
  | 'hang-up'
  | 'stream-read'
  | 'arguments-changed'
  | 'already-retried'
  | 'budget'
  | 'capacity';

export type RetryEvent =
  | { readonly type: 'retry'; readonly error: unknown; readonly attempt: number; readonly delayMs: number }
  | {
      readonly type: 'retry-withheld';
      readonly error: unknown;
      readonly reason: WithheldReason;
      /** What made a repeat unsafe, such as "an INSERT". */
      readonly seen?: string;
    };
