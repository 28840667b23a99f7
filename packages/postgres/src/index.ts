export type { PostgresOptions } from './connection/postgres.options.js';
export { postgresSchema } from './schema/migrations.js';
