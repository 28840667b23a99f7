export { Idempotent } from './idempotent.decorator.js';
export type { IdempotencyOptions, IdempotentOptions } from './options/idempotent.options.js';
export { IDEMPOTENCY_ERRORS } from './requests/key-errors.js';
export { type IdempotencyRecord, IdempotencyRecords, type KeyName } from './storage/idempotency-records.js';
