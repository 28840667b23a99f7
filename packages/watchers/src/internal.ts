// What the other packages may use beside the public names. It is no entry, and changes freely.
export { isAbortReason } from './node/abort.watcher.js';
export { FUNCTION_CALL } from './sql/read-sql.js';
export { watchersFor } from './watcher-list.js';
export type { AsyncContext, Marker, WatchedRequest } from './watching/watcher.js';
export { Watching } from './watching/watching.js';
