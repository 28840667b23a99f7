import type { BullConnection } from '../bullmq/bull-connection.js';
import type { AppServices } from '../jobs.js';
import type { JobsSettings } from '../options/jobs.options.js';
import type { Isolation } from './isolation.js';
import type { RunningCalls } from './running-calls.js';

/** What all the jobs of one worker share. */
export interface WorkerContext {
  readonly bull: BullConnection;
  readonly host: AppServices;
  readonly settings: JobsSettings;
  readonly isolation: Isolation;
  readonly runningCalls: RunningCalls;
  readonly isStopping: boolean;
  readonly onError: (error: unknown) => void;
}
