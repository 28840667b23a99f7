// The `/core` entry: the pipeline of `core` with the watchers plugged in, for code that has no Nest.
export * from '../../core/src/index.js';
export { createPolicy, type CreatePolicyOptions, type Policy } from './create-policy.js';
