import { loadPeer } from '../process/load-peer.cjs';
import { ConfigurationError } from '../errors/exceptions/configuration-error.js';
import { readText } from '../errors/verdict/thrown-value.js';

/** Optional peers accept any version, so that none stops an install. The entry that needs one asks this. */
export function requireMajor(peer: string, lowest: number, entry: string): void {
  const version = readText(loadPeer(`${peer}/package.json`), 'version');
  if (version === undefined || Number.parseInt(version) >= lowest) return;
  throw new ConfigurationError(
    `${entry} needs ${peer} ${lowest} or later, and ${version} is installed; upgrade it.`,
  );
}
