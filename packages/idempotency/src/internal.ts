// What the other packages may use beside the public names. It is no entry, and changes freely.
export { IDEMPOTENT, IdempotentHandlers } from './idempotent-handlers.js';
export { idempotencySchema } from './idempotent.options.js';
export { Records } from './records.js';
