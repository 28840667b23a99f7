import type { ClientAdapter } from './adapter/client-adapter.js';
import { axiosAdapters } from './http/axios.adapter.js';
import { fetchAdapter } from './http/fetch.adapter.js';
import { nodeHttpAdapter } from './http/node-http.adapter.js';
import { undiciAdapter } from './http/undici.adapter.js';
import { mysql2Adapter } from './mysql/mysql2.adapter.js';
import { pgAdapter } from './postgres/pg.adapter.js';
import { ioredisAdapter } from './redis/ioredis.adapter.js';
import { nodeRedisAdapter } from './redis/node-redis.adapter.js';
import { knexAdapter, sequelizeAdapter } from './sql/orm-pools.adapter.js';

/** Every client that is protected. The audit lists them in this order. */
// prettier-ignore
export const ADAPTERS: readonly ClientAdapter[] = [
  // PostgreSQL
  pgAdapter,
  knexAdapter,
  sequelizeAdapter,

  // MySQL and Redis
  mysql2Adapter, ioredisAdapter, nodeRedisAdapter,

  // HTTP
  nodeHttpAdapter, fetchAdapter, undiciAdapter, ...axiosAdapters,

];
