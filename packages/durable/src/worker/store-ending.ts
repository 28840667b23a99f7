import { storeResult } from '../journal/callback.js';
import type { StoredEnding } from '../journal/entry.js';
import { storeFailure } from '../journal/stored-failure.js';
import type { Ending } from '../steps/task.js';
import type { JobWorker } from './job-worker.js';

/** The form of a step's ending that its journal keeps. */
export function storeEnding(ending: Ending, { host, settings }: JobWorker): StoredEnding {
  if (ending.ok) return storeResult(ending.result, host, settings.maxBytes);
  return { failure: storeFailure(ending.error, host, ending), isInDoubt: ending.isInDoubt };
}
