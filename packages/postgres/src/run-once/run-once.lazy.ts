export { handOver } from './note-use.js';
export { RunOnce } from './run-once.js';
