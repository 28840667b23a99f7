import { hazardOfRepeating, noteFailure, noteSuccess } from '../../effects/ledger/proof.js';
import { ConfigurationError } from '../../errors/exceptions/configuration-error.js';
import type { Attempt } from '../../pipeline/attempt.js';
import type { Call } from '../../pipeline/call.js';
import type { Interceptor, Next } from '../../pipeline/interceptor.js';
import { type KeyFunction, keyOf } from '../../pipeline/key-of.js';
import { streamRefusal } from '../../pipeline/stream.js';
import type { Work } from '../../pipeline/work.js';
import { SharedRun } from './shared-run.js';

export interface CoalesceEvent {
  /** The call joined a run that another had started. */
  readonly type: 'coalesced';
}

const MAX_RUNS = 10_000;

/** Lets concurrent calls with one key share one run. */
export class CoalesceInterceptor implements Interceptor {
  /** By owner: two instances of a transient provider may give different results for one key. */
  private readonly runs = new WeakMap<object, Map<string, SharedRun>>();

  constructor(
    private readonly label: string,
    private readonly key: KeyFunction | undefined,
  ) {}

  async intercept(attempt: Attempt, next: Next): Promise<unknown> {
    const { call } = attempt;
    if (call.work.isStream) throw streamRefusal(`coalesce in ${call.operation.name}`);
    const key = this.keyOf(call);
    const runs = this.runsOf(call.work);
    const running = key === undefined ? undefined : runs.get(key);
    // A run that calls itself would wait for ever, and a job's run must carry that job's idempotency key.
    const isAlone = running ? attempt.findNote(running) : runs.size >= MAX_RUNS;
    if (call.callersTransactions.isOpen) return next(attempt);
    if (key === undefined || isAlone || call.options?.isDurable || attempt.aborted) return next(attempt);

    const run = running ?? new SharedRun(attempt, () => runs.delete(key));
    const outcome = run.join(attempt);
    if (running) call.emit<CoalesceEvent>({ type: 'coalesced' }, this.label);
    else {
      runs.set(key, run);
      run.start(next);
    }
    return takeOver(attempt, run.call, outcome);
  }

  private keyOf(call: Call): string | undefined {
    if (this.key) return keyOf(call, this.key);
    if (call.work.args.length === 0) return '';
    throw new ConfigurationError(
      `${call.operation.name}: coalesce has no key, and the call has arguments; say which calls are alike, as in { key: (id) => id }.`,
    );
  }

  private runsOf({ owner = this }: Work): Map<string, SharedRun> {
    if (!this.runs.has(owner)) this.runs.set(owner, new Map());
    return this.runs.get(owner)!;
  }
}

/** What the run did counts as each caller's own doing, so that none of them repeats it. */
async function takeOver(attempt: Attempt, shared: Call, outcome: Promise<unknown>): Promise<unknown> {
  const { call, ledger } = attempt;
  attempt.hold();
  try {
    const value = await outcome;
    noteSuccess(ledger, call.operation.unseenWork);
    return value;
  } catch (error) {
    const verdict = call.judge(error);
    const hazard = hazardOfRepeating(shared.root.ledger, verdict);
    if (hazard) ledger.note(hazard);
    noteFailure(ledger, error, verdict, attempt.aborted !== undefined);
    call.delivery = attempt.aborted ? 'unknown' : shared.delivery;
    call.isFinal ||= shared.isFinal;
    throw error;
  } finally {
    call.attempts = shared.attempts;
    attempt.interrupt = undefined;
    attempt.release();
  }
}
