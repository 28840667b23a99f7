// Loaded with the first bulkhead that sizes itself.
export { AdaptiveLimit } from './adaptive-limit.js';
