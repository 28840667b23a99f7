// What the other packages may use beside the public names. It is no entry, and changes freely.
export { REQUEST_LIMITS, type RequestLimits } from './request-limits.js';
