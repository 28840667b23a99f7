import Module from 'node:module';
import { Step, type StepKind, type StepName } from '../../../ledger/src/internal.js';
import { reportingThrow, type Outcome, whenSettled } from '../base/outcome.js';
import { ledgerUnlessExporting } from '../base/telemetry.js';
import type { Watch } from '../base/watch.js';

/** Functions of one of Node's modules that only make their caller wait. */
export interface BuiltInWaits {
  readonly name: StepName;
  readonly kind: StepKind;
  readonly functions: RegExp;
  readonly withCallbacks: readonly object[];
  readonly withPromises?: readonly object[];
}

/**
 * Makes each call of these public functions a step. A reference that was taken before the watchers started, as by
 * `promisify` at the top of a file, is not wrapped, so its wait is a gap and the retry is withheld.
 */
export function watchBuiltInWaits(watch: Watch, waits: BuiltInWaits): void {
  const { name, kind, functions, withCallbacks, withPromises = [] } = waits;
  // Stops run in reverse, so this one comes after the functions are restored.
  watch.onStop(() => Module.syncBuiltinESMExports());
  for (const target of [...withCallbacks, ...withPromises]) {
    const returnsPromise = withPromises.includes(target);
    for (const key of Object.getOwnPropertyNames(target).filter((each) => functions.test(each))) {
      const unwrapped = Reflect.get(target, key) as object;
      watch.wrap(target, key, (self, args, original) => {
        const callback = args.at(-1);
        const ledger =
          (returnsPromise || typeof callback === 'function') && ledgerUnlessExporting(watch.context);
        if (!ledger) return original.apply(self, args);
        const step = new Step(ledger, name, kind);
        const end = (): void => step.end();
        const given = returnsPromise ? args : args.with(-1, watch.context.bind(callback as Outcome, end));
        const result = reportingThrow(end, () => original.apply(self, given));
        return returnsPromise ? whenSettled(result, end) : result;
      });
      // Such as `realpath.native`, and the symbol that tells `promisify` what a callback is given.
      const { prototype: _, ...properties } = Object.getOwnPropertyDescriptors(unwrapped);
      Object.defineProperties(Reflect.get(target, key), properties);
    }
  }
  Module.syncBuiltinESMExports();
}
