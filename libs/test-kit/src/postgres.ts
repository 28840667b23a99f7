import { describeWith } from './programs.js';

export { startPostgres } from '../../servers/src/postgres-server.js';

export const describeWithPostgres = describeWith(
  'initdb',
  'install PostgreSQL (Debian: apt-get install postgresql) and add its bin folder to PATH',
);
