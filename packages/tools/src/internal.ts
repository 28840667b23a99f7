// What the other packages may use beside the public names. It is no entry, and changes freely.
export type { JobQueue, JobRequest } from './task/job-queue.js';
export { type JobOutcome, JobRegistry, type LoadedJob } from './task/job-registry.js';
export { invokeMethod } from './task/method-task.js';
export {
  bugEnding,
  CALL_UNIT,
  type Ending,
  type Performer,
  STEP_PREFIX,
  stepOf,
  type Task,
  type TaskFailure,
  UNDO_PREFIX,
  type UnitEnding,
  WAITING,
} from './task/task.js';
