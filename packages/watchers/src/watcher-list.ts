import type { Watcher } from './base/watcher.js';
import { fetchWatcher } from './http/fetch.watcher.js';
import { grpcWatcher } from './http/grpc.watcher.js';
import { httpWatcher } from './http/http.watcher.js';
import { http2Watcher } from './http/http2.watcher.js';
import { undiciWatcher } from './http/undici.watcher.js';
import { zlibWatcher } from './http/zlib.watcher.js';
import { amqpConnectionManagerWatcher, amqplibWatcher } from './messaging/amqplib.watcher.js';
import { clientProxyWatcher } from './messaging/client-proxy.watcher.js';
import { kafkajsWatcher } from './messaging/kafkajs.watcher.js';
import { nodemailerWatcher } from './messaging/nodemailer.watcher.js';
import { mqttWatcher, natsWatcher } from './messaging/publish.watcher.js';
import { abortWatcher } from './node/abort.watcher.js';
import { childProcessWatcher } from './node/child-process.watcher.js';
import { cryptoWatcher } from './node/crypto.watcher.js';
import { dnsWatcher } from './node/dns.watcher.js';
import { fsWatcher } from './node/fs.watcher.js';
import { netWatcher } from './node/net.watcher.js';
import { promiseWatcher } from './node/promise.watcher.js';
import { ioredisWatcher } from './nosql/ioredis.watcher.js';
import { mongodbWatcher } from './nosql/mongodb.watcher.js';
import { nodeRedisWatcher } from './nosql/node-redis.watcher.js';
import { argon2Watcher, bcryptWatcher } from './side-work/password-hash.watcher.js';
import { sentryWatcher } from './side-work/sentry.watcher.js';
import { betterSqlite3Watcher } from './sql/better-sqlite3.watcher.js';
import { mysql2Watcher } from './sql/mysql2.watcher.js';
import { nodeSqliteWatcher } from './sql/node-sqlite.watcher.js';
import { pgWatcher } from './sql/pg.watcher.js';
import { knexWatcher, sequelizeWatcher } from './sql/pool.watcher.js';
import { postgresJsWatcher } from './sql/postgres-js.watcher.js';
import { prismaWatcher } from './sql/prisma.watcher.js';

/** Node's own modules, and then the clients from npm. The audit lists them in this order. */
export const WATCHERS: readonly Watcher[] = [
  fetchWatcher,
  httpWatcher,
  http2Watcher,
  netWatcher,
  childProcessWatcher,
  dnsWatcher,
  fsWatcher,
  zlibWatcher,
  cryptoWatcher,
  abortWatcher,
  promiseWatcher,
  undiciWatcher,
  grpcWatcher,
  clientProxyWatcher,
  pgWatcher,
  mysql2Watcher,
  postgresJsWatcher,
  prismaWatcher,
  betterSqlite3Watcher,
  nodeSqliteWatcher,
  ioredisWatcher,
  nodeRedisWatcher,
  mongodbWatcher,
  nodemailerWatcher,
  amqplibWatcher,
  amqpConnectionManagerWatcher,
  mqttWatcher,
  natsWatcher,
  kafkajsWatcher,
  knexWatcher,
  sequelizeWatcher,
  bcryptWatcher,
  argon2Watcher,
  sentryWatcher,
];
