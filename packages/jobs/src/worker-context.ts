import type { JobHost } from '../../nest/src/internal.js';
import type { BullQueue } from './bull-queue.js';
import type { Isolation } from './isolation.js';
import type { JobsSettings } from './jobs.options.js';

/** What all the jobs of one worker share. */
export interface WorkerContext {
  readonly bull: BullQueue;
  readonly host: JobHost;
  readonly settings: JobsSettings;
  readonly isolation: Isolation;
  readonly isStopping: boolean;
  readonly onError: (error: unknown) => void;
}
