import { launchPgbouncer } from '../../servers/src/pgbouncer-server.js';
import { afterTest } from './fixtures.js';
import { describeWith } from './programs.js';

export const describeWithPgbouncer = describeWith(
  'pgbouncer',
  'install PgBouncer (Debian: apt-get install pgbouncer) and add /usr/sbin to PATH',
);

/** A PgBouncer in transaction mode, in front of this server until the test ends. Returns its port. */
export async function startPgbouncer(serverPort: number, settings: Record<string, number>): Promise<number> {
  const bouncer = await launchPgbouncer(serverPort, settings);
  afterTest(() => bouncer.stop());
  return bouncer.port;
}
