import type { Delivery } from '../../../errors/src/index.js';
import type { FailureRecord } from '../../../errors/src/internal.js';
import { processWide } from '../../../platform/src/internal.js';
import type { Attempt } from './attempt.js';
import type { Failure } from './work.js';

/** What is known of failures that have left their call. It is kept beside the errors, which belong to the app. */
export const failureMarks = processWide('failures', () => ({
  /** The latest record of each error, for code that runs outside any request or guarded call. */
  latestRecords: new WeakMap<object, FailureRecord>(),
  /** The abort reasons that cut off a nested call, with what became of its work. Another caller may await that call. */
  cutOffs: new WeakMap<object, Delivery>(),
  /** The attempts whose stream broke after its first value. */
  midwayFailures: new WeakMap<Attempt, Failure>(),
}));
