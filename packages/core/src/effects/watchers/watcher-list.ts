import { httpWatcher } from './http.watcher.js';
import { http2Watcher } from './http2.watcher.js';
import { mongooseWatcher } from './mongoose.watcher.js';
import { mysql2Watcher } from './mysql2.watcher.js';
import { pgWatcher } from './pg.watcher.js';
import { postgresJsWatcher } from './postgres-js.watcher.js';
import { ioredisWatcher, nodeRedisWatcher } from './redis.watcher.js';
import type { Watcher } from './watcher.js';

const HTTP_WATCHERS = [httpWatcher, http2Watcher];
const DATABASE_WATCHERS = [
  pgWatcher,
  postgresJsWatcher,
  mysql2Watcher,
  ioredisWatcher,
  nodeRedisWatcher,
  mongooseWatcher,
];

export function watchersFor(watchesDatabases: boolean): readonly Watcher[] {
  return watchesDatabases ? [...HTTP_WATCHERS, ...DATABASE_WATCHERS] : HTTP_WATCHERS;
}
