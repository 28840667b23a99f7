export { IdempotentHandlers } from './handlers/idempotent-handlers.js';
export { RecordRepository } from './storage/record-repository.js';
