import type { ClientAdapter } from './adapter/client-adapter.js';

/** Every client that is protected. The audit lists them in this order. */
// prettier-ignore
export const ADAPTERS: readonly ClientAdapter[] = [
  // PostgreSQL

  // MySQL and Redis

  // HTTP

];
