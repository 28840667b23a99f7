import { Branches, isDetached } from '../../../ledger/src/internal.js';
import { callMethod, isObject } from '../../../platform/src/internal.js';
import { promiseClasses } from '../base/promise-classes.js';
import { ledgerUnlessExporting } from '../base/telemetry.js';
import type { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';

const COMBINATORS = ['all', 'allSettled', 'any', 'race'] as const;

const IN_LIBRARY = /node_modules|node:internal/;
const IN_UNDICI = /(node_modules|node:internal\/deps)[/\\]undici[/\\]/;

type Settle = (outcome: unknown) => void;

// oxlint-disable-next-line unicorn/no-thenable
const NEVER = { then: (): void => undefined };

/** Follows the inputs of `Promise.all` and its kin, but only while a method that is not declared idempotent runs. */
export const promiseWatcher: Watcher = {
  name: 'Promise',
  start(watch) {
    const { context } = watch;
    const isUndiciCleaningUp = followUndiciFailures(watch);
    for (const Native of promiseClasses())
      for (const name of COMBINATORS)
        watch.wrap(Native, name, (self, args, combine) => {
          const ledger = ledgerUnlessExporting(context);
          // Under a marker, as in `effect`, one step answers for all that the code does.
          if (
            !ledger?.waits ||
            ledger.owner.operation?.declaredIdempotent ||
            self !== Native ||
            context.marker()
          )
            return combine.apply(self, args);
          // In such a turn it is a client's own upkeep, or it follows an unseen wait that the next step will show.
          if (isUndiciCleaningUp() || !ledger.waits.currentTurn().isExplained)
            return combine.apply(self, args);
          // A client races its work against a timer or a signal, which may never settle and does nothing of the method's.
          if (name === 'race' && IN_LIBRARY.test(callerOf(Native, name))) return combine.apply(self, args);
          // Newer versions of undici close their pool only after the caller has heard of the failure.
          if (ledger.failedStep && IN_UNDICI.test(callerOf(Native, name))) return combine.apply(self, args);
          const branches = (ledger.branches ??= new Branches(ledger, ledger.waits));
          return combine.apply(standInFor(Native, `a branch of Promise.${name}`, branches), args);
        });
  },
};

/** The stack frame that called the combinator. */
function callerOf(Native: PromiseConstructor, combinator: string): string {
  const holder: { stack?: unknown } = {};
  Error.captureStackTrace(holder, Reflect.get(Native, combinator));
  const [, caller = ''] = String(holder.stack).split('\n', 2);
  return caller;
}

/** Right after a failure undici may close its pool, with a `Promise.all` over the connections of other callers. */
function followUndiciFailures(watch: Watch): () => boolean {
  let isCleaningUp = false;
  for (const channel of ['undici:client:connectError', 'undici:request:error'])
    watch.listen(channel, () => {
      isCleaningUp = true;
      void Promise.resolve().then(() => (isCleaningUp = false));
    });
  return () => isCleaningUp;
}

/**
 * The native combinator still does all the work. It makes its result with this class, and hands each input to its
 * `resolve`, so iterating, errors and the adoption of a thenable are as they would be without us.
 */
function standInFor(Native: PromiseConstructor, seen: string, branches: Branches): object {
  let resolveResult: Settle | undefined;
  let inputs = 0;
  function StandIn(executor: (resolve: Settle, reject: Settle) => void): Promise<unknown> {
    return new Native((resolve, reject) => executor((resolveResult = resolve), reject));
  }
  StandIn.resolve = (input: unknown): object => {
    const [promise, position] = [Native.resolve(input), inputs++];
    if (!isObject(input) || isDetached(input)) return promise;
    const branch = { seen, target: `input[${position}]` };
    const then = (resolve: Settle, reject: Settle): void => {
      const next = promise.then(
        (value) => (branches.settle(branch), resolve(value), NEVER),
        (error: unknown) => (branches.settle(branch, { error }), reject(error), NEVER),
      );
      // This never runs. V8 follows it to the combinator's callers, when it makes an async stack trace.
      callMethod(next, 'then', resolveResult);
      branches.add(branch);
    };
    // oxlint-disable-next-line unicorn/no-thenable
    return { then };
  };
  return StandIn;
}
