// What the other packages may use beside the public names. It is no entry, and changes freely.
export { DeadLetters } from './dead-letters.js';
export { JobsLifecycle } from './jobs-lifecycle.js';
export { jobsFeature } from './jobs.feature.js';
export type { Jobs } from './jobs.js';
