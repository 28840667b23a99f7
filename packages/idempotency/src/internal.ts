// What the other packages may use beside the public names. It is no entry, and changes freely.
export { IDEMPOTENT } from './declaration.js';
export { idempotencyFeature } from './idempotency.feature.js';
