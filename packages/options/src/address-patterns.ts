import { type Address, addressInUrl } from '../../platform/src/internal.js';
import { option } from './values.js';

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

export const addressPatterns = option(
  'use hosts such as "orders", "orders:3000" or "*.svc.cluster.local"',
  toPatterns,
);

/** A range such as `10.0.0.0/8` would be read as one host with a path. */
export const addressPatternsWithoutRanges = option(
  'use hosts such as "db", "db:5432" or "*.stripe.com", and no range of addresses',
  (input) =>
    /(^|[\s,])[\da-f]*[.:][\da-f.:]*\/\d+($|[\s,])/i.test(String(input)) ? undefined : toPatterns(input),
);

export function matchesPattern({ host, port }: Address, target: Address): boolean {
  if (port !== undefined && port !== target.port) return false;
  return host.startsWith('*') ? target.host.endsWith(host.slice(1)) : host === target.host;
}
