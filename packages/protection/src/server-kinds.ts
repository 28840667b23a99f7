import type { ServerKind } from './adapter/client-adapter.js';

/** The clients that reach each kind of server, by the names of their adapters. */
export const CLIENTS_BY_KIND: Readonly<Record<ServerKind, readonly string[]>> = {
  postgres: ['pg'],
  mysql: ['mysql2'],
  redis: ['ioredis', 'node-redis'],
  http: ['http', 'fetch', 'undici', 'axios'],
};

/** Whether `protectClients` has an adapter for this kind of dependency. */
export const isProtectable = (kind: string): kind is ServerKind => Object.hasOwn(CLIENTS_BY_KIND, kind);
