// What the other packages may use beside the public names. It is no entry, and changes freely.
export { ArgumentsSnapshot, type Change } from './arguments/arguments-snapshot.js';
export { changeSince, noteResponseWrite, snapshotArguments } from './arguments/changes.js';
export { isPlain } from './arguments/live-objects.js';
export { hasSpentStream } from './arguments/spent-stream.js';
export { CallSiteFinder, frameInApp, placeOf } from './dependencies/call-site-finder.js';
export { dependencyList } from './dependencies/dependency-list.js';
export { MAX_METHODS } from './dependencies/dependency-stats.js';
export { errorForStatus, httpCall, onlyOnce } from './dependencies/http-call.js';
export {
  addressOfSocket,
  addressOfUrl,
  BACKGROUND,
  type Caller,
  type EndCall,
  hostInGrpcTarget,
  INTENDED_OPTIONS,
  isLoopback,
  LIBRARY,
  noteAddress,
  type Remote,
  type RemoteCall,
  toHostAndPort,
  UNGUARDED,
  type WatchedFailure,
} from './dependencies/remote-call.js';
export type {
  AsyncContext,
  ClosableConnection,
  StepMarker,
  WatchedRequest,
} from './instrumentation/async-context.js';
export type { RunningWatchers, StartWatchers } from './instrumentation/running-watchers.js';
export {
  deriveKey,
  IdempotencyKey,
  IdempotencyKeys,
  type KeyHistory,
  type KeyRequest,
  type KeyUse,
} from './keys/idempotency-keys.js';
export { hashPayload } from './keys/payload-hash.js';
export { isAbortReason, noteAbortReason } from './record/abort-reasons.js';
export { Branches, isDetached, markDetached } from './record/branches.js';
export { type Hazard, hazardOf, type StepName, writeHazard } from './record/hazard.js';
export { BodyRead, HttpRequest, isReadMethod, wasDeclined } from './record/http-request.js';
export { type FailedStep, Ledger, type LedgerOwner, NO_CALL, writesSoFar } from './record/ledger.js';
export {
  deliveryOf,
  hazardOfRepeating,
  hazardToTransaction,
  isInDoubt,
  mayHaveWritten,
  noteFailure,
  noteSuccess,
  noteUnwatchedRun,
  settledHazard,
} from './record/proof.js';
export { mayHaveRun, Step, type StepKind } from './record/step.js';
export { STEP_POLL_MS, waitForSteps } from './record/wait-for-steps.js';
export { WaitTracker } from './record/wait-tracker.js';
export { CallersTransactions } from './transactions/callers-transactions.js';
export {
  type FinishStatement,
  type ServerStatus,
  Session,
  type TransactionDamage,
} from './transactions/session.js';
export {
  BEGIN,
  COMMIT,
  FUNCTION_CALL,
  isWriting,
  READ,
  ROLLBACK,
  type Statement,
} from './transactions/statement.js';
export { type Context, NO_CONTEXT, type Sender, Transaction } from './transactions/transaction.js';
