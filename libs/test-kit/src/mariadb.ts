import { MariadbServer } from '../../servers/src/mariadb-server.js';
import { describeWith } from './programs.js';

export const describeWithMariadb = describeWith(
  'mariadbd',
  'install MariaDB (Debian: apt-get install mariadb-server-core) and add /usr/sbin to PATH',
);

/** A new MariaDB server on a free loopback port, with an empty database `test`. Yours to stop. */
export const startMariadb = (): Promise<MariadbServer> => MariadbServer.start();
