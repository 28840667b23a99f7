import { randomUUID } from 'node:crypto';
import { attemptIn, currentScope, hasOpenTransaction } from '../../core/src/internal.js';
import type { SqlQuery } from '../../durable/src/index.js';
import { refuseBlankTimes, type ScheduleOptions, type StoredJob } from '../../durable/src/internal.js';
import { jobsFeature } from '../../jobs/src/internal.js';
import { Step } from '../../ledger/src/internal.js';
import type { FeatureContext } from '../../nest/src/internal.js';
import { callback, parseOptions } from '../../options/src/internal.js';
import type { Duration } from '../../platform/src/internal.js';

/** What `submit` accepts. */
export interface SubmitOptions extends ScheduleOptions {
  /** Submitting a ticket again stores nothing new, for as long as its job is kept. With another input it is a 409. Default: a random one. */
  readonly ticket?: string;
  /** Runs a statement in your transaction. The job then runs if and only if that commits. Only `postgresJobs` needs no `outbox` for it. */
  readonly transaction?: SqlQuery;
}

/** What `submitPlan` accepts. */
export interface SubmitPlanOptions extends SubmitOptions {
  /** No step or try starts later than this after the plan's scheduled start. Default: none. */
  readonly deadline?: Duration;
}

type JobFields = Pick<
  StoredJob,
  'kind' | 'name' | 'tenant' | 'key' | 'limit' | 'ordered' | 'priority' | 'startAt' | 'deadline'
>;

/** Gives the job its ticket, and stores it in the queue or in the caller's transaction. */
export async function submitJob(
  app: FeatureContext,
  fields: JobFields,
  input: unknown,
  options: SubmitOptions,
  place: string,
): Promise<{ ticket: string }> {
  const { kind, name } = fields;
  refuseBlankTimes(options, place);
  const queue = app.get(jobsFeature).queueFor(place);
  // In a guarded method this is a write, and a retry of that method must not queue it twice.
  const [attempt, ledger] = [attemptIn(currentScope()), currentScope()?.ledger];
  const request = {
    target: `submit ${kind} ${name}`,
    payload: input,
    advice: 'give submit a ticket of your own',
  };
  const key = options.ticket === undefined ? attempt?.call.keys.issue(attempt, request) : undefined;
  const ticket = options.ticket ?? key?.value ?? randomUUID();
  const isOwnTicket = options.ticket !== undefined;
  const job = {
    ticket,
    args: [input],
    idempotencyKey: randomUUID(),
    isOwnTicket,
    isRandomTicket: !isOwnTicket && !key,
    // Last, since V8 is slow to add properties after a spread.
    ...fields,
  };
  // Its row is a write of that transaction, which a rollback undoes.
  if ('transaction' in options) {
    await queue.submit(job, parseOptions(callback<SqlQuery>(), options.transaction, 'submit: transaction'));
    return { ticket };
  }

  if (hasOpenTransaction() || attempt?.call.callersTransactions.isOpen) warnOfTransaction(app, name);
  key?.use();
  const write = ledger && new Step(ledger, { seen: `a submission of ${name}` }, 'write');
  write?.wrote();
  try {
    if (key) await attempt?.call.keys.flush();
    await queue.submit(job);
  } finally {
    write?.end();
  }
  return { ticket };
}

function warnOfTransaction(app: FeatureContext, name: string): void {
  app.runtime.warnings.once(
    `submit in transaction ${name}`,
    () =>
      `${name} was submitted inside a transaction, so it may run before the commit, or after a rollback. Submit it with ` +
      "{ transaction: (sql, values) => manager.query(sql, values) }. For that, bullJobs needs outbox: { dialect: 'postgres', query }.",
  );
}
