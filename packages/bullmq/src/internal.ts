// What the other packages may use beside the public names. It is no entry, and changes freely.
export { BullJobStore } from './bull-job-store.js';
export { bullSettings } from './bull-jobs.options.js';
