import { amqpConnectionManagerWatcher, amqplibWatcher } from './clients/amqplib.watcher.js';
import { betterSqlite3Watcher } from './clients/better-sqlite3.watcher.js';
import { clientProxyWatcher } from './clients/client-proxy.watcher.js';
import { grpcWatcher } from './clients/grpc.watcher.js';
import { ioredisWatcher } from './clients/ioredis.watcher.js';
import { kafkajsWatcher } from './clients/kafkajs.watcher.js';
import { mongodbWatcher } from './clients/mongodb.watcher.js';
import { mysql2Watcher } from './clients/mysql2.watcher.js';
import { nodeRedisWatcher } from './clients/node-redis.watcher.js';
import { nodemailerWatcher } from './clients/nodemailer.watcher.js';
import { argon2Watcher, bcryptWatcher } from './clients/password-hash.watcher.js';
import { pgWatcher } from './clients/pg.watcher.js';
import { knexWatcher, sequelizeWatcher } from './clients/pool.watcher.js';
import { postgresJsWatcher } from './clients/postgres-js.watcher.js';
import { prismaWatcher } from './clients/prisma.watcher.js';
import { mqttWatcher, natsWatcher } from './clients/publish.watcher.js';
import { sentryWatcher } from './clients/sentry.watcher.js';
import { undiciWatcher } from './clients/undici.watcher.js';
import { abortWatcher } from './node/abort.watcher.js';
import { childProcessWatcher } from './node/child-process.watcher.js';
import { cryptoWatcher } from './node/crypto.watcher.js';
import { dnsWatcher } from './node/dns.watcher.js';
import { fetchWatcher } from './node/fetch.watcher.js';
import { fsWatcher } from './node/fs.watcher.js';
import { httpWatcher } from './node/http.watcher.js';
import { http2Watcher } from './node/http2.watcher.js';
import { netWatcher } from './node/net.watcher.js';
import { nodeSqliteWatcher } from './node/node-sqlite.watcher.js';
import { promiseWatcher } from './node/promise.watcher.js';
import { zlibWatcher } from './node/zlib.watcher.js';
import type { Watcher } from './watching/watcher.js';

/** Node's own modules. With no watcher for these, nothing could be proved. */
const NODE = [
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
];

const CLIENTS = [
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

export function watchersFor(watchesClients: boolean): Record<string, readonly Watcher[]> {
  return watchesClients ? { node: NODE, clients: CLIENTS } : { node: NODE };
}
