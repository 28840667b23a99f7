export { IdempotentHandlers } from './idempotent-handlers.js';
export { Records } from './records.js';
