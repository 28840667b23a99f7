import { ProgrammingException } from '../../../../errors/src/index.js';
import { hazardOfRepeating, mayHaveWritten, noteFailure } from '../../../../ledger/src/internal.js';
import type { Attempt } from '../../call/attempt.js';
import type { Call } from '../../call/call.js';
import { type KeyFunction, keyOf } from '../../call/key-of.js';
import type { Pending } from '../../call/outcome.js';
import type { Work } from '../../call/work.js';
import type { Interceptor, Next } from '../../operation/interceptor.js';
import { keyWithinTenant } from '../../runtime/current-tenant.js';
import { streamRefusal } from '../../streams/stream.js';
import { NOT_SHARED, SharedRun } from './shared-run.js';

export interface CoalesceEvent {
  /** The call joined a run that another had started. */
  readonly type: 'coalesced';
}

const MAX_RUNS = 10_000;

/** Lets concurrent calls with one key share one run. */
export class CoalesceInterceptor implements Interceptor {
  /** By instance: two of a scoped class may give different results for one key. */
  private readonly runs = new WeakMap<object, Map<string, SharedRun>>();

  constructor(
    private readonly label: string,
    private readonly key: KeyFunction,
  ) {}

  async intercept(attempt: Attempt, next: Next): Promise<unknown> {
    const { call } = attempt;
    if (call.work.isStream) throw streamRefusal(`coalesce in ${call.operation.name}`);
    const key = keyWithinTenant(call.operation.runtime, keyOf(call, this.key));
    // A transaction sees changes that others must not, and a job's run must carry that job's idempotency key.
    if (key === undefined || call.callersTransactions.isOpen || call.options?.isDurable || attempt.aborted)
      return next(attempt);
    const runs = this.runsOf(call.work);
    const running = runs.get(key);
    if (running ? !running.mayServe(attempt) : runs.size >= MAX_RUNS) return next(attempt);

    const run = running ?? new SharedRun(attempt, () => runs.delete(key));
    const outcome = run.join(attempt);
    if (running) call.emit<CoalesceEvent>({ type: 'coalesced' }, this.label);
    else {
      runs.set(key, run);
      run.start(next);
    }
    const value = await takeOver(attempt, run.call, outcome);
    return value === NOT_SHARED ? runAlone(attempt, run, next) : value;
  }

  private runsOf({ owner }: Work): Map<string, SharedRun> {
    const instance = owner?.instance ?? this;
    if (!this.runs.has(instance)) this.runs.set(instance, new Map());
    return this.runs.get(instance)!;
  }
}

/** Copies the shared run's effects into the caller's ledger, so that no caller repeats them. */
async function takeOver(attempt: Attempt, shared: Call, outcome: Promise<unknown>): Promise<unknown> {
  const { call, ledger } = attempt;
  attempt.hold();
  try {
    const value = await outcome;
    if (value === NOT_SHARED) return value;
    ledger.absorb(shared.root.ledger);
    call.attempts = shared.attempts;
    return value;
  } catch (error) {
    ledger.absorb(shared.root.ledger);
    const verdict = call.classify(error);
    const hazard = hazardOfRepeating(shared.root.ledger, verdict);
    if (hazard && hazard.kind !== 'transaction') ledger.note(hazard);
    noteFailure(ledger, error, verdict, attempt.aborted !== undefined);
    call.attempts = shared.attempts;
    call.noteDelivery(attempt.aborted ? 'unknown' : shared.delivery);
    if (shared.isFinal) call.markFinal();
    throw attempt.aborted ? attempt.aborted.reason : error;
  } finally {
    attempt.release();
  }
}

function runAlone(attempt: Attempt, run: SharedRun, next: Next): Pending {
  const { call } = attempt;
  if (call.idempotent || run.isInTransaction || !mayHaveWritten(run.call.root.ledger)) return next(attempt);
  attempt.ledger.absorb(run.call.root.ledger);
  throw new ProgrammingException(
    `${call.operation.name}: its result cannot be copied for a second caller, as when it holds a stream, and it may ` +
      'have written, so it was not run again. Return plain data, or mark the method idempotent.',
  );
}
