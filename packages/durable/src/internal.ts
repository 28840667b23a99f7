// What the other packages may use beside the public names. It is no entry, and changes freely.
export type { DeadLetterPage } from './dead-letters/dead-letter.js';
export { type JobsSettings, jobsSettings, jobsShape } from './options/jobs.options.js';
export { queueSchema } from './options/queue.options.js';
export { rowsOf } from './outbox/outbox-database.js';
export { runInRootContext } from './outbox/root-context.js';
export type { PlanStep } from './plans/plan-scheduler.js';
export type { InputAnd, ResultOf, UntypedTools } from './plans/plan.js';
export { planJob } from './plans/queued-plan.js';
export { runDirectly, type RunPlanOptions } from './plans/run-plan.js';
export { createJobs, type Jobs } from './queue/create-jobs.js';
export { DurableQueue } from './queue/durable-queue.js';
export { keyFieldsOf } from './queue/job-key.js';
export {
  planScheduleShape,
  refuseBlankTimes,
  scheduleFieldsOf,
  type ScheduleOptions,
  scheduleShape,
} from './queue/job-schedule.js';
export { invokeMethod } from './steps/invoke-method.js';
export { type JobOutcome, taskJob } from './steps/job-definition.js';
export { programmingFailure, type Task, type TaskFailure } from './steps/task.js';
export type {
  ClaimedJob,
  JobConsumer,
  JobLog,
  JobRecord,
  JobStore,
  RunResult,
  StoreState,
} from './store/job-store.js';
export {
  type Group,
  type ParkedCounts,
  type Placement,
  placementOf,
  type Rank,
  RANKS,
  TOOL_GROUP_PREFIX,
} from './store/placement.js';
export { QueueTimeout } from './store/queue-timeout.js';
export { type StoredJob, workOf } from './store/stored-job.js';
