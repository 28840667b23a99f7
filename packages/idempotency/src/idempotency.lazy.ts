export { IdempotentHandlers } from './handlers/idempotent-handlers.js';
