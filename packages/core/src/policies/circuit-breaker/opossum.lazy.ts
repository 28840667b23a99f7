// Loaded with the first breaker.
export { OpossumMirror } from './opossum-mirror.js';
