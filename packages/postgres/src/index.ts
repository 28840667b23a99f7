export type { PostgresOptions } from './connection/postgres.options.js';
export { postgresJobs, type PostgresJobsOptions } from './jobs/postgres-jobs.js';
export { postgresSchema } from './schema/migrations.js';
export { postgresStore, type PostgresStoreOptions } from './store/postgres-store.js';
