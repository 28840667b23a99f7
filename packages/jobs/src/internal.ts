// What the other packages may use beside the public names. It is no entry, and changes freely.
export type { JobKind } from './dead-letters.js';
export { jobsFeature } from './jobs.feature.js';
export type { Jobs, JobState } from './jobs.js';
