// What the other packages may use beside the public names. It is no entry, and changes freely.
export type { JobKind } from './dead-letters.js';
export { JobsLifecycle } from './jobs-lifecycle.js';
export { type Jobs, jobsOption, type JobState } from './jobs.js';
