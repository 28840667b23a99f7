import { ConfigurationError } from '../../errors/src/index.js';
import { loadPeer, readText } from '../../platform/src/internal.js';

/** Optional peers accept any version, so that none stops an install. The entry that needs one asks this. */
export function requireVersion(peer: string, lowest: string, entry: string): void {
  const version = readText(loadPeer(`${peer}/package.json`), 'version');
  if (version === undefined || version.localeCompare(lowest, 'en', { numeric: true }) >= 0) return;
  throw new ConfigurationError(
    `${entry} needs ${peer} ${lowest} or later, and ${version} is installed; upgrade it.`,
  );
}
