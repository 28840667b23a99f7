import type * as z from 'zod/mini';
import { boolean, option, settingsObject } from '../../../options/src/internal.js';
import { type Address, addressInUrl } from '../../../platform/src/internal.js';

/** How the request id and the deadline travel between the app's own services. */
export interface PropagateOptions {
  /** The hosts that are sent them, as in `'orders'`, `'*.svc.cluster.local'` or `'10.0.0.7:3000'`. Default: none. */
  readonly to?: string | readonly string[];
  /** Lets a caller's deadline stop a request that has written nothing. Default `false`. */
  readonly accept?: boolean;
}

/** From the environment it is one text, with commas. */
function toPatterns(input: unknown): Address[] | undefined {
  const texts: unknown[] = [input].flat();
  if (!texts.every((text) => typeof text === 'string')) return undefined;
  const patterns = texts
    .flatMap((text) => text.split(/[\s,]+/))
    .filter(Boolean)
    .map(addressInUrl);
  const isPattern = (each: Address | undefined): each is Address =>
    /^(\*|(\*\.)?[^*]+)$/.test(each?.host ?? '');
  return patterns.every(isPattern) ? patterns : undefined;
}

export const propagateSchema = settingsObject({
  to: option('use hosts such as "orders", "orders:3000" or "*.svc.cluster.local"', toPatterns),
  accept: boolean,
});

export type PropagateSettings = z.output<typeof propagateSchema>;
