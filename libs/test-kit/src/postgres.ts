import { describeWith } from './programs.js';

export { startPostgres } from '../../postgres-server/src/index.js';

export const describeWithPostgres = describeWith(
  'initdb',
  'install PostgreSQL (Debian: apt-get install postgresql) and add its bin folder to PATH',
);
