export type { KeyName } from './storage/record-id.js';
export { Idempotent } from './idempotent.decorator.js';
export type { IdempotencyOptions, IdempotentOptions } from './options/idempotent.options.js';
export { IDEMPOTENCY_ERRORS } from './requests/key-errors.js';
export { type IdempotencyRecord, IdempotencyRecords } from './storage/idempotency-records.js';
