import { isIPv4 } from 'node:net';
import type { HttpExchange } from '../../../nest/src/internal.js';
import { readText, splitAddress } from '../../../platform/src/internal.js';

/**
 * The host names that a request was sent to. The framework's own name obeys its trust-proxy setting. A forwarded name
 * that it does not trust is added, since an app may choose its tenant by that header all the same.
 */
export function hostNamesOf({ frameworkRequest, incoming }: HttpExchange): string[] {
  const forwarded = readText(incoming.headers, 'x-forwarded-host')?.split(',', 1)[0];
  const names = [readText(frameworkRequest, 'hostname'), forwarded].map(
    (host = '') => splitAddress(host.trim()).host,
  );
  return [...new Set(names.filter(isHostName))];
}

/** An address or `localhost` says which process was reached, and not which site. */
function isHostName(name: string): boolean {
  return name !== '' && name !== 'localhost' && !name.includes(':') && !isIPv4(name);
}
