import { setImmediate } from 'node:timers';
import { causeChain, errorClassName } from '../../../errors/src/internal.js';
import {
  firstFound,
  isObject,
  nodeProcess,
  processWide,
  read,
  wrap,
} from '../../../platform/src/internal.js';
import { currentScope, kindOf, newScope, runInScope, type Scope, type ScopeKind } from '../context/scope.js';
import type { Warnings } from '../events/warnings.js';

type Report = (error: unknown, label: string) => void;

/** The call that a timeout, refusal or abort of ours ended. The call itself is not kept. */
export interface FailureSource {
  readonly operation: string;
  readonly requestId: string | undefined;
  readonly scopeKind: ScopeKind;
}

const shared = processWide('unawaited-failures', () => ({
  /** How to report each error that one of our policies made, by the error and by the request that met it. */
  reports: new WeakMap<object, (error: unknown) => void>(),
  /** The errors and promises that were reported. */
  reported: new WeakSet<object>(),
  runningApps: new Map<UnawaitedFailures, Report>(),
  emit: undefined as unknown,
  restores: [] as ((() => void) | undefined)[],
}));

/**
 * Keeps our own timeouts and refusals from ending the process when nobody awaits the call. A listener for
 * `unhandledRejection` would change what Node does with every other rejection, so `process.emit` is wrapped.
 */
export class UnawaitedFailures {
  private mayPatch = false;

  constructor(private readonly warnings: Warnings) {}

  /** `expect`, for an error that code in this scope made outside any policy, and so for no app in particular. */
  static expectIn(scope: Scope | undefined, operation: string, ownError: unknown): void {
    const [scopeKind, app] = [kindOf(scope), [...shared.runningApps.keys()].at(-1)];
    if (!scopeKind || !app?.mayPatch) return;
    app.expect(ownError, { operation, requestId: scope?.request?.id, scopeKind }, scope?.request);
  }

  /** Sends them to an app's log and `onError`. Returns the function to call when the app closes. */
  reportTo(report: Report, mayPatch: boolean): () => void {
    this.mayPatch = mayPatch;
    shared.runningApps.set(this, report);
    return () => {
      shared.runningApps.delete(this);
      // Node has not yet told of the calls that were refused as the app closed.
      if (shared.emit) setImmediate(restoreEmit).unref();
    };
  }

  /** Marks an error as ours, in case nobody handles it. */
  expect(ownError: unknown, source: FailureSource, request = currentScope()?.request): void {
    if (!isObject(ownError)) return;
    const report = this.report.bind(this, source);
    shared.reports.set(ownError, report);
    if (request) shared.reports.set(request.origin ?? request, report);
    interceptEmit();
  }

  private report({ operation, requestId, scopeKind }: FailureSource, error: unknown): void {
    const label = `${operation}, which nobody awaited,`;
    // A policy from `createPolicy` belongs to no app.
    const report = shared.runningApps.get(this) ?? [...shared.runningApps.values()].at(-1);
    const request = requestId === undefined ? undefined : { id: requestId };
    runInScope({ ...newScope(request), kind: 'alert' }, () => {
      // An `onError` whose own call is refused would otherwise be called without end.
      if (report && scopeKind !== 'alert') report(error, label);
      else this.warnings.everyMinute(label, () => `${label} failed with ${errorClassName(error)}.`);
    });
  }
}

/** Wraps again if another tool has replaced `emit`, since that tool may have taken the original before we did. */
function interceptEmit(): void {
  if (Reflect.get(nodeProcess, 'emit') === shared.emit) return;
  shared.restores.push(
    wrap(nodeProcess, 'emit', (self, args, emit) => takeEvent(args) || emit.apply(self, args)),
  );
  shared.emit = Reflect.get(nodeProcess, 'emit');
}

function restoreEmit(): void {
  if (shared.runningApps.size > 0) return;
  for (const restore of shared.restores.splice(0).toReversed()) restore?.();
  shared.emit = undefined;
}

/** The error and its causes, with the errors that `Promise.any` has gathered in any of them. */
function errorsIn(error: unknown): unknown[] {
  return causeChain(error).flatMap((link) => {
    const gathered = read(link, 'errors');
    return [link, ...(Array.isArray(gathered) ? gathered.flatMap((each) => causeChain(each)) : [])];
  });
}

/**
 * The app may have caught our error, and thrown its own with no `cause`. So a rejection in a request that has met one
 * of ours does not end the process either, unless the app has a handler to decide that. Node tells of a rejection in
 * the async context of its promise.
 */
function reportOfReplacement(event: string, origin: unknown): ((error: unknown) => void) | undefined {
  const request = currentScope()?.request;
  if (!request || (event !== 'unhandledRejection' && origin !== 'unhandledRejection')) return undefined;
  const hasHandler = ['unhandledRejection', 'uncaughtException'].some(
    (name) => nodeProcess.listenerCount(name) > 0,
  );
  return hasHandler ? undefined : shared.reports.get(request.origin ?? request);
}

/** Returns true if the event is about one of our errors, so that neither Node nor the app's handlers act on it. */
function takeEvent([event, subject, promise]: unknown[]): boolean {
  if (!isObject(subject)) return false;
  if (event === 'rejectionHandled') return shared.reported.has(subject);
  // Strict mode raises a rejection as an exception first, and rxjs throws what a subscriber does not handle.
  if (event !== 'unhandledRejection' && event !== 'uncaughtException' && event !== 'uncaughtExceptionMonitor')
    return false;
  const report =
    firstFound(errorsIn(subject), (each) => (isObject(each) ? shared.reports.get(each) : undefined)) ??
    reportOfReplacement(event, promise);
  if (!report) return false;
  if (isObject(promise)) shared.reported.add(promise);
  if (!shared.reported.has(subject)) {
    shared.reported.add(subject);
    // In strict mode a second event follows, for which Node 20 has no async context.
    shared.reports.set(subject, report);
    report(subject);
  }
  return true;
}
