import { hasSpentStream } from '../../../../ledger/src/internal.js';
import { now } from '../../../../platform/src/internal.js';
import type { Attempt } from '../../call/attempt.js';
import type { Interceptor, Next } from '../../operation/interceptor.js';
import { streamRefusal } from '../../streams/stream.js';
import type { Hedging } from './hedging.js';
import { Race } from './race.js';

export interface HedgeEvent {
  readonly type: 'hedge';
  readonly afterMs: number;
}

/** Starts another attempt beside one that is slow. */
export class HedgeInterceptor implements Interceptor {
  constructor(private readonly hedging: Hedging) {}

  async intercept(attempt: Attempt, next: Next): Promise<unknown> {
    const { hedging } = this;
    const { call } = attempt;
    if (call.work.isStream) throw streamRefusal(`hedge in ${call.operation.name}`);
    const startedAt = now();
    const race = new Race(attempt, next);
    hedging.countCall();
    race.enter(false);

    const afterMs = hedging.delayMs;
    for (let extra = 0; afterMs !== undefined && extra < hedging.settings.maxExtra; extra++) {
      await race.lastFor(afterMs);
      if (race.isDecided || !isWorthHedging(attempt) || !hedging.trySpend()) break;
      call.emit<HedgeEvent>({ type: 'hedge', afterMs }, hedging.name);
      race.enter(true);
    }
    const value = await race.outcome;
    hedging.addSample(now() - startedAt);
    return value;
  }
}

/** One that is still waiting for a slot is not slow, and a stream in the arguments cannot be read twice. */
function isWorthHedging({ aborted, isRunning, call, ledger }: Attempt): boolean {
  const isInTransaction = call.callersTransactions.isOpen || ledger.joined !== undefined;
  return !aborted && isRunning && call.idempotent && !isInTransaction && !hasSpentStream(call.work.args);
}
