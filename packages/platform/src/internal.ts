// What the other packages may use beside the public names. It is no entry, and changes freely.
export { Flag } from './concurrency/flag.js';
export { followSignal } from './concurrency/follow-signal.js';
export { PendingWork } from './concurrency/pending-work.js';
export { Queue } from './concurrency/queue.js';
export { RenewingLease } from './concurrency/renewing-lease.js';
export { Semaphore } from './concurrency/semaphore.js';
export { loadPeer } from './process/load-peer.cjs';
export { LRUCache } from './process/lru-cache.js';
export { nodeGlobal, nodeProcess } from './process/node-process.js';
export { processWide, sharedKey, stableKey } from './process/process-wide.js';
export { type Around, declaring, type Method, type Stop, wrap } from './process/wrap.js';
export { exponentialDelay, withJitter } from './time/backoff.js';
export { isClockFaked, type ListedTimer, MAX_TIMEOUT_MS, now, startTimer, timers } from './time/clock.js';
export { type Duration, formatDuration, toMilliseconds } from './time/duration.js';
export { RollingCounter } from './time/rolling-counter.js';
export { StoreTimeout } from './time/store-timeout.js';
export { waitAtMost } from './time/wait-at-most.js';
export { type Address, addressInUrl, formatAddress, splitAddress } from './values/address.js';
export { copyKeepingClasses, copyOnlyData, copyPlainData } from './values/copy.js';
export { firstFound } from './values/first-found.js';
export { markdownTable } from './values/markdown-table.js';
export {
  callMethod,
  isAsyncIterable,
  isObject,
  namesOf,
  read,
  readInteger,
  readText,
  unlessThrown,
} from './values/read.js';
