export { createFetch, type GuardedFetch } from './create-fetch.js';
export type { FetchOptions } from './fetch.options.js';
