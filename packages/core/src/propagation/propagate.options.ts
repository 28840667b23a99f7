import type * as z from 'zod/mini';
import { addressPatterns, boolean, settingsObject } from '../../../options/src/internal.js';

/** How the request id and the deadline travel between the app's own services. */
export interface PropagateOptions {
  /** The hosts that are sent them, as in `'orders'`, `'*.svc.cluster.local'` or `'10.0.0.7:3000'`. Default: none. */
  readonly to?: string | readonly string[];
  /** Lets a caller's deadline stop a request that has written nothing. Default `false`. */
  readonly accept?: boolean;
}

export const propagateSchema = settingsObject({
  to: addressPatterns,
  accept: boolean,
});

export type PropagateSettings = z.output<typeof propagateSchema>;
