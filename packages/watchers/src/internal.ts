// What the other packages may use beside the public names. It is no entry, and changes freely.
export { type Outcome, reportingThrow, whenSettled } from './base/outcome.js';
export { Watch } from './base/watch.js';
export type { WatchedFile, Watcher } from './base/watcher.js';
export { http2SessionPrototype } from './http/http2.watcher.js';
export { UNDICI } from './http/undici.watcher.js';
export { unopenedSockets } from './http/unopened-sockets.js';
export { WatcherSet } from './lifecycle/watcher-set.js';
export { IOREDIS, type IoredisCommand, onOutcome } from './nosql/ioredis.watcher.js';
export { NODE_REDIS } from './nosql/node-redis.watcher.js';
export { type CommandTraits, commandTraits } from './nosql/redis-commands.js';
export { mysqlStatusOf } from './sql/mysql2.watcher.js';
export { pgSessionOf } from './sql/pg-session.js';
export { LONGEST_READ, SqlReader } from './sql/parser/read-sql.js';
export { TextCache } from './base/text-cache.js';
export { type Dialect, QUOTED, tokenize } from './sql/parser/tokenize.js';
export { startWatchers } from './start-watchers.js';
