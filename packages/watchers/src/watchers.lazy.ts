// The built package loads these only when the watchers start, and so never under `watch: false`.
export { WatcherSet } from './lifecycle/watcher-set.js';
export { hasNodeBindings } from './node/node-binding.js';
export { WATCHERS } from './watcher-list.js';
