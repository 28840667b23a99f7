// What the other packages may use beside the public names. It is no entry, and changes freely.
export { idempotencyFeature } from './idempotency.feature.js';
export { IDEMPOTENT } from './options/declaration.js';
