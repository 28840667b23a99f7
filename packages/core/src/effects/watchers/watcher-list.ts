import type { Watcher } from '../watching/watcher.js';
import { abortWatcher } from './abort.watcher.js';
import { amqpConnectionManagerWatcher, amqplibWatcher } from './amqplib.watcher.js';
import { betterSqlite3Watcher } from './better-sqlite3.watcher.js';
import { childProcessWatcher } from './child-process.watcher.js';
import { clientProxyWatcher } from './client-proxy.watcher.js';
import { cryptoWatcher } from './crypto.watcher.js';
import { dnsWatcher } from './dns.watcher.js';
import { fetchWatcher } from './fetch.watcher.js';
import { fsWatcher } from './fs.watcher.js';
import { grpcWatcher } from './grpc.watcher.js';
import { httpWatcher } from './http.watcher.js';
import { http2Watcher } from './http2.watcher.js';
import { ioredisWatcher } from './ioredis.watcher.js';
import { kafkajsWatcher } from './kafkajs.watcher.js';
import { mongodbWatcher } from './mongodb.watcher.js';
import { mysql2Watcher } from './mysql2.watcher.js';
import { netWatcher } from './net.watcher.js';
import { nodeRedisWatcher } from './node-redis.watcher.js';
import { nodeSqliteWatcher } from './node-sqlite.watcher.js';
import { nodemailerWatcher } from './nodemailer.watcher.js';
import { argon2Watcher, bcryptWatcher } from './password-hash.watcher.js';
import { pgWatcher } from './pg.watcher.js';
import { knexWatcher, sequelizeWatcher } from './pool.watcher.js';
import { postgresJsWatcher } from './postgres-js.watcher.js';
import { prismaWatcher } from './prisma.watcher.js';
import { promiseWatcher } from './promise.watcher.js';
import { mqttWatcher, natsWatcher } from './publish.watcher.js';
import { sentryWatcher } from './sentry.watcher.js';
import { undiciWatcher } from './undici.watcher.js';
import { zlibWatcher } from './zlib.watcher.js';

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
