import { callMethod, isObject, readText } from '../../../../errors/src/internal.js';
import { Branches, isDetached, type Rejection } from '../ledger/branches.js';
import type { StepName } from '../ledger/hazard.js';
import { promiseClasses } from '../watching/promise-classes.js';
import { ledgerUnlessExporting } from '../watching/telemetry.js';
import type { Watch } from '../watching/watch.js';
import type { Watcher } from '../watching/watcher.js';

const COMBINATORS = ['all', 'allSettled', 'any', 'race'] as const;

type Settle = (outcome: unknown) => void;

// oxlint-disable-next-line unicorn/no-thenable
const NEVER = { then: (): void => undefined };

/** Follows the inputs of `Promise.all` and its kin, but only while a method that is not idempotent runs. */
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
          if (!ledger?.waits || ledger.owner.idempotent || self !== Native || context.marker())
            return combine.apply(self, args);
          // In such a turn it is a client's own upkeep, or it follows an unseen wait that the next step will show.
          if (isUndiciCleaningUp() || !ledger.waits.currentTurn().isExplained)
            return combine.apply(self, args);
          const combination = new Combination(name, (ledger.branches ??= new Branches(ledger, ledger.waits)));
          return combine.apply(standInFor(Native, combination), args);
        });
  },
};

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
function standInFor(Native: PromiseConstructor, combination: Combination): object {
  function StandIn(executor: (resolve: Settle, reject: Settle) => void): Promise<unknown> {
    return new Native((resolve, reject) => executor((combination.resolveResult = resolve), reject));
  }
  StandIn.resolve = (input: unknown) => combination.follow(input, Native.resolve(input));
  return StandIn;
}

function readsAsTimeout(error: unknown): boolean {
  const words = [error, readText(error, 'name'), readText(error, 'message')];
  return words.some((each) => typeof each === 'string' && /timed?[ _-]?out/i.test(each));
}

/** One call of a combinator. */
class Combination {
  resolveResult: Settle | undefined;
  private inputs = 0;
  private readonly seen: string;
  private readonly racers: StepName[] | undefined;
  private isDecided = false;

  constructor(
    name: (typeof COMBINATORS)[number],
    private readonly branches: Branches,
  ) {
    this.seen = `a branch of Promise.${name}`;
    this.racers = name === 'race' ? [] : undefined;
  }

  /** Returns what the combinator is to wait for. */
  follow(input: unknown, promise: Promise<unknown>): object {
    const branch = { seen: this.seen, target: `input[${this.inputs++}]` };
    const isFollowed = isObject(input) && !isDetached(input);
    if (!isFollowed && !this.racers) return promise;
    const then = (resolve: Settle, reject: Settle): void => {
      const next = promise.then(
        (value) => (this.settle(branch), resolve(value), NEVER),
        (error: unknown) => (this.settle(branch, { error }), reject(error), NEVER),
      );
      // This never runs. V8 follows it to the combinator's callers, when it makes an async stack trace.
      callMethod(next, 'then', this.resolveResult);
      if (!isFollowed) return;
      this.branches.add(branch);
      this.racers?.push(branch);
    };
    // oxlint-disable-next-line unicorn/no-thenable
    return { then };
  }

  private settle(branch: StepName, rejection?: Rejection): void {
    const { branches, racers, isDecided } = this;
    this.isDecided = true;
    // This is how the timer of a hand-made timeout ends.
    if (racers && isDecided && rejection && readsAsTimeout(rejection.error)) return branches.forget(branch);
    const isSeen = branches.settle(branch, rejection);
    // If a timer has won, the losers are the real work.
    if (racers && !isDecided && isSeen) branches.forgetLater(racers);
  }
}
