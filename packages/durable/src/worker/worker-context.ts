import type { QueueConnection } from '../journal/queue-connection.js';
import type { JobsSettings } from '../options/jobs.options.js';
import type { AppServices } from '../steps/app-services.js';
import type { JobDefinition } from '../steps/job-definition.js';
import type { Isolation } from './isolation.js';
import type { RunningCalls } from './running-calls.js';

/** What all the jobs of one worker share. */
export interface WorkerContext {
  readonly connection: QueueConnection;
  readonly host: AppServices;
  readonly settings: JobsSettings;
  readonly definitions: ReadonlyMap<string, JobDefinition>;
  readonly isolation: Isolation;
  readonly runningCalls: RunningCalls;
  readonly isStopping: boolean;
}
