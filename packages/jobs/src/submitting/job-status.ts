import { overlay } from '../../../options/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import type { JobStatus } from '../../../tools/src/index.js';
import { CALL_UNIT, stepOf, UNDO_PREFIX } from '../../../tools/src/internal.js';
import type { BullConnection } from '../bullmq/bull-connection.js';
import type { StoredFailure } from '../dead-letters.js';
import { UNEXPLAINED } from '../dead-letters/bull-dead-letters.js';
import type { Journal } from '../journal/journal.js';
import { jobIdOf } from '../journal/stored-job.js';

const STATES: Readonly<Record<string, JobStatus['state']>> = { active: 'running', delayed: 'waiting' };

export async function statusOf(bull: BullConnection, ticket: string): Promise<JobStatus | undefined> {
  // The state first, so that what is read after it is at least as new.
  const state = await bull.queue.getJobState(jobIdOf(ticket));
  const job = state === 'unknown' ? undefined : await bull.job(ticket);
  if (!job) return undefined;
  const progress = read(job.progress, 'value');
  if (state === 'completed') {
    const { result, isCancelled, isResultDropped } = job.returnvalue ?? {};
    return overlay<JobStatus>({
      state: isCancelled ? 'cancelled' : 'succeeded',
      result,
      isResultDropped,
      progress,
    }) as JobStatus;
  }

  const journal = await bull.journal(job);
  if (state === 'failed') {
    const { failure = UNEXPLAINED, result } = journal.death ?? {};
    return overlay<JobStatus>({
      state: 'dead',
      result,
      error: publicErrorOf(failure),
      progress,
    }) as JobStatus;
  }
  if (isCleanlyCancelled(journal)) return { state: 'cancelled' };
  return overlay<JobStatus>({
    state: STATES[state] ?? 'queued',
    isCancelling: journal.isCancelled || undefined,
    progress,
    steps: job.data.kind === 'plan' ? stepsOf(journal) : undefined,
    waitingFor: state === 'delayed' ? waitOf(journal) : undefined,
  }) as JobStatus;
}

const publicErrorOf = ({ code, publicMessage }: StoredFailure): JobStatus['error'] => ({
  code,
  message: publicMessage,
});

/** Nothing is left to stop or undo, so its state is known before any worker has looked. */
function isCleanlyCancelled({ isCancelled, units }: Journal): boolean {
  const call = units.get(CALL_UNIT);
  return (
    isCancelled &&
    (units.size === 0 || (call !== undefined && !call.openRun && !call.ended && !call.wasInDoubt))
  );
}

function stepsOf({ units }: Journal): JobStatus['steps'] {
  const steps = [...units].map(([unit, { ended, openRun }]) => {
    const isUndoing = unit.startsWith(UNDO_PREFIX);
    const [good, bad] = isUndoing
      ? (['compensated', 'compensation-failed'] as const)
      : (['succeeded', 'failed'] as const);
    const unfinished = isUndoing ? 'compensating' : openRun ? 'running' : 'waiting';
    return [stepOf(unit)!, ended ? ('failure' in ended.ending ? bad : good) : unfinished] as const;
  });
  return Object.fromEntries(steps);
}

/** The wait that ends first. */
function waitOf({ units, unrunnableSince }: Journal): JobStatus['waitingFor'] {
  if (unrunnableSince !== undefined) return { reason: 'worker' };
  const waits = [...units].flatMap(([unit, { ended, callbackDueAt, postponed }]) => {
    const until = ended ? undefined : (callbackDueAt ?? postponed?.until);
    if (until === undefined) return [];
    const reason = callbackDueAt === undefined ? ('retry' as const) : ('callback' as const);
    const error = reason === 'retry' ? publicErrorOf(postponed!.failure) : undefined;
    return [{ reason, step: stepOf(unit), until: new Date(until).toISOString(), error }];
  });
  return waits.toSorted((a, b) => a.until.localeCompare(b.until))[0] ?? { reason: 'worker' };
}
