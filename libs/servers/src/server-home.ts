import { chownSync, mkdtempSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const NOBODY = { uid: 65_534, gid: 65_534 };

interface ServerHome {
  readonly directory: string;
  readonly options: Partial<typeof NOBODY> & { readonly cwd: string; readonly stdio: 'ignore' };
}

/** A new folder for a server, and the options to start it there. Databases will not run as root. */
export function serverHome(name: string): ServerHome {
  const directory = mkdtempSync(join(tmpdir(), `breakwater-${name}-`));
  const user = process.getuid?.() === 0 ? NOBODY : undefined;
  if (user) chownSync(directory, user.uid, user.gid);
  return { directory, options: { ...user, cwd: directory, stdio: 'ignore' } };
}
