import { types } from 'node:util';
import { Ledger, type LedgerOwner, LIBRARY, markDetached, Step } from '../../../ledger/src/internal.js';
import { read, sharedKey } from '../../../platform/src/internal.js';
import {
  callerIn,
  currentLedger,
  currentScope,
  kindOf,
  newScope,
  type RequestContext,
  runInScope,
  type Scope,
  withEnclosing,
} from './scope.js';

const DETACHED = { seen: 'a detached step' };
/** Nothing reads the ledger of detached work, so a call that is over need not keep it. */
const UNREAD: LedgerOwner = { idempotent: false, isOver: true };
const DETACHED_REQUEST = Symbol.for(sharedKey('detached-request'));

/** What `detached` gives: a query builder is run, and becomes a promise. */
export type Detached<Result> =
  Result extends Promise<unknown>
    ? Result
    : Result extends PromiseLike<infer Value>
      ? Promise<Value>
      : Result;

/**
 * Runs work outside the current call: no timeout, abort or hang-up reaches it, and nothing that it does counts
 * as the call's write. Use it for clean-up, to fetch a token, or for any harmless wait. The request id stays.
 */
export function detached<Result>(work: () => Result): Detached<Result> {
  const ledger = currentLedger();
  // Its writes are no hazard to the call, but the request may want to read them.
  const apart = ledger && new Ledger(UNREAD, undefined, ledger.outermost);
  const partOf = currentScope()?.partOf ?? currentScope()?.attempt;
  return runInScope({ ...scopeOutsideCall(apart), partOf }, (): unknown => {
    const returned = work();
    if (typeof read(returned, 'then') !== 'function') return returned;
    // An ORM's query starts when it is awaited, which would be back in the call.
    const result = types.isPromise(returned) ? returned : Promise.resolve(returned);
    if (!ledger) return result;

    const wait = new Step(ledger, DETACHED, 'detached');
    const end = (): void => wait.end();
    // A new promise keeps an unhandled rejection visible, but lacks a client's own methods, such as `json()`.
    const isPlain = result.constructor.name === 'Promise' && Object.getOwnPropertyNames(result).length === 0;
    if (isPlain) return markDetached(result.finally(end));
    result.then(end, end);
    return markDetached(result);
  }) as Detached<Result>;
}

/** Hides work from the current call's ledger, for code that makes its own entry there. Only the app's work calls a dependency. */
export function outsideCall<Result>(work: () => Result, whose: 'ours' | "the app's" = 'ours'): Result {
  const caller = whose === 'ours' ? LIBRARY : callerIn(currentScope());
  return runInScope(withEnclosing({ ...scopeOutsideCall(undefined), caller }, currentScope()), work);
}

/** Runs a listener or a logger outside the call, so that what it sends does not count as the method's work. */
export function asReporting(report: () => void): void {
  if (currentLedger()) outsideCall(report, "the app's");
  else report();
}

function scopeOutsideCall(ledger: Ledger | undefined): Scope {
  const scope = currentScope();
  if (!scope) return newScope();
  const { request, failures } = scope;
  // One that was wrapped again each time would grow with every run of a method that reschedules itself.
  const outside = request && (DETACHED_REQUEST in request ? request : withoutHangUp(request));
  return { request: outside, attempt: undefined, ledger, failures, context: {}, kind: kindOf(scope) };
}

function withoutHangUp(request: RequestContext): RequestContext & { readonly [DETACHED_REQUEST]: true } {
  return {
    [DETACHED_REQUEST]: true,
    origin: request,
    id: request.id,
    lease: request.lease,
    reach: request.reach,
    socket: request.socket,
    noteAnswer: (status: number) => request.noteAnswer?.(status),
    get isAwaited() {
      return request.isAwaited;
    },
    get hungUp() {
      return request.hungUp;
    },
  };
}
