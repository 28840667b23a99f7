export type { KeyName } from './storage/record-id.js';
export { Idempotent } from './idempotent.decorator.js';
export type { IdempotencyOptions, IdempotentOptions } from './idempotent.options.js';
export { IDEMPOTENCY_ERRORS } from './key-errors.js';
export { type IdempotencyRecord, IdempotencyRecords } from './idempotency-records.js';
