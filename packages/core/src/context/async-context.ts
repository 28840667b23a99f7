import type { AsyncContext, StepMarker } from '../../../ledger/src/internal.js';
import {
  bindScope,
  callerIn,
  contextOf,
  currentLedger,
  currentScope,
  newScope,
  runInScope,
  type Scope,
  withEnclosing,
} from './scope.js';

/** The async context as the watchers see it. */
export const asyncContext: AsyncContext = {
  ledger: currentLedger,
  sender() {
    const scope = currentScope();
    return {
      ledger: scope?.ledger,
      context: contextOf(scope),
      caller: callerIn(scope),
      marker: scope?.marker,
    };
  },
  caller: () => callerIn(currentScope()),
  request: () => currentScope()?.request,
  marker: () => currentScope()?.marker,
  bind(callback, before) {
    const scope = currentScope();
    return function (this: unknown, ...args) {
      before?.(...args);
      return scope === currentScope()
        ? callback.apply(this, args)
        : runInScope(scope, () => callback.apply(this, args));
    };
  },
  hide: (work, marker) => runInScope(hiddenScope(marker), work),
  hideTraced: (start, begin) => bindScope(start, (trace) => hiddenScope(begin(trace))),
};

function hiddenScope(marker: StepMarker | undefined): Scope {
  const scope = currentScope();
  return withEnclosing(newScope(scope?.request, marker ?? scope?.marker, callerIn(scope)), scope);
}
