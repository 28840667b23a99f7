import { errorClassAndCode } from '../../../../errors/src/internal.js';
import { hazardToTransaction } from '../../../../ledger/src/internal.js';
import { firstFound, sharedKey } from '../../../../platform/src/internal.js';
import type { Attempt } from '../../call/attempt.js';
import { WOULD_ANSWER, type WouldAnswer } from '../../call/delayed-calls.js';
import { FAILS_FAST } from '../../call/fails-fast.js';
import { signalIncident } from '../../call/incident-signals.js';
import type { Pending } from '../../call/outcome.js';
import { reportFailure } from '../../call/report-failure.js';
import { untilAborted } from '../../call/waiting.js';
import type { Work } from '../../call/work.js';
import type { Interceptor, Next } from '../../operation/interceptor.js';
import type { StaleResults, StaleStores } from './stale-results.js';
import type { Substitute } from './substitute.js';

export interface FallbackEvent {
  readonly type: 'fallback';
  readonly error: unknown;
}

/** The topic of the note in which a method that keeps results learns that a nested call fell back. */
const PROVENANCE = Symbol.for(sharedKey('provenance'));

interface Provenance {
  usedFallback: boolean;
  readonly outer: Provenance | undefined;
}

/** Answers a failed call from the first substitute that applies and does not fail itself. */
export class FallbackInterceptor implements Interceptor {
  private readonly stale: StaleStores | undefined;
  private readonly prepare: Substitute['prepare'];

  constructor(private readonly substitutes: readonly Substitute[]) {
    this.stale = firstFound(substitutes, ({ stale }) => stale);
    this.prepare = firstFound(substitutes, ({ prepare }) => prepare);
  }

  intercept(attempt: Attempt, next: Next): Pending {
    if (attempt.call.options?.isDurable) return next(attempt);
    attempt.leaveNote(FAILS_FAST, true);
    this.prepare?.(attempt.call);
    if (attempt.request?.onlyDelivery) this.announceTo(attempt);
    if (this.stale) return this.remembering(this.stale.of(attempt.call), attempt, next);
    return next(attempt).catch((error: unknown) => this.recover(attempt, error));
  }

  /** Tells the inner policies that they may refuse an event if this fallback would handle the refusal. */
  private announceTo(attempt: Attempt): void {
    const { call } = attempt;
    const outer = attempt.findNote<WouldAnswer>(WOULD_ANSWER);
    const hasAnswer = (substitute: Substitute, error: unknown): boolean =>
      !substitute.stale ||
      substitute.answer(error, attempt, substitute.stale.of(call).keyOf(call)) !== undefined;
    const wouldAnswer: WouldAnswer = (error) =>
      this.substitutes.some((each) => each.applies(error, call.classify(error)) && hasAnswer(each, error)) ||
      outer?.(error) === true;
    attempt.leaveNote(WOULD_ANSWER, wouldAnswer);
  }

  private async remembering(results: StaleResults, attempt: Attempt, next: Next): Promise<unknown> {
    const { call, work } = attempt;
    // Taken now, since the method may change its arguments.
    const key = results.keyOf(call);
    if (key === undefined) return next(attempt).catch((error: unknown) => this.recover(attempt, error));
    // A transaction may see its own changes, which no other caller may be given.
    const fresh = call.callersTransactions.isOpen ? undefined : results.fresh(key);
    if (fresh) return adopt(work, fresh.value);

    const provenance: Provenance = { usedFallback: false, outer: attempt.findNote(PROVENANCE) };
    attempt.leaveNote(PROVENANCE, provenance);
    try {
      const value = await next(attempt);
      if (work.isWhole?.() !== false && !provenance.usedFallback && !call.callersTransactions.wasEverOpen)
        results.remember(key, call.startedAt, { value });
      return value;
    } catch (error) {
      if (call.classify(error).kind === 'business') results.forget(key, call.startedAt);
      return this.recover(attempt, error, key);
    }
  }

  private async recover(attempt: Attempt, failure: unknown, staleKey?: string): Promise<unknown> {
    const { call } = attempt;
    // An answer would let the transaction's owner go on, and commit half of it or nothing at all.
    if (hazardToTransaction(attempt.ledger)) throw failure;
    const verdict = call.classify(failure);
    if (verdict.category === 'control-flow') throw failure;
    reportFailure(call, failure);
    let latest = failure;
    for (const substitute of this.substitutes) {
      if (attempt.aborted) break;
      if (!substitute.applies(failure, verdict)) continue;
      try {
        const answer = substitute.answer(failure, attempt, staleKey);
        if (!answer) continue;
        const result = await untilAborted(attempt, adopt(attempt.work, answer.value));
        announce(attempt, failure);
        return result;
      } catch (error) {
        latest = error;
        // A business error or a bug from a fallback is no more to be hidden than one from the method.
        if (error !== failure && call.classify(error).kind !== 'system') break;
      }
    }
    throw latest;
  }
}

function adopt(work: Work, value: unknown): unknown {
  return work.adopt ? work.adopt(value) : value;
}

function announce(attempt: Attempt, error: unknown): void {
  for (let each = attempt.findNote<Provenance>(PROVENANCE); each?.usedFallback === false; each = each.outer)
    each.usedFallback = true;
  const { name, runtime } = attempt.call.operation;
  signalIncident(runtime, { type: 'fallback', call: attempt.call, error });
  attempt.call.emit<FallbackEvent>({ type: 'fallback', error });
  runtime.warnings.everyMinute(
    `fallback ${name}`,
    () => `${name} failed with ${errorClassAndCode(error)}; its fallback answered.`,
  );
}
