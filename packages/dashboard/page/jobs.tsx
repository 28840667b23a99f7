// The jobs that the operator has searched for or acted on.
import type { VNode } from 'preact';
import type { Action, JobRow, PlanOutcome, WaitReason } from '../src/api/payload.js';
import { outcomeText } from './attempt.js';
import { shortList } from './format.js';
import { Id } from './table.js';
import type { Attempt, Tone, View } from './view.js';

const WAITS: Record<WaitReason, string> = {
  time: 'its time',
  key: 'other jobs of its key',
  limit: 'its turn under a limit',
  'dead-letter': 'a dead letter before it',
  retry: 'its next try',
  callback: 'a callback',
  worker: 'a worker that can run it',
};
const ACTIONS_TAKEN: Partial<Record<Action, string>> = { replay: 'replayed', resolve: 'resolved' };
const STEP_TEXTS = { failed: 'Failed', unknown: 'May have happened', compensated: 'Undone' };

function waitText({ reason, step, until }: NonNullable<JobRow['waitingFor']>): string {
  const place = step === undefined ? '' : ` at step ${step}`;
  const end = until === undefined ? '' : `, until ${new Date(until).toLocaleString('en-GB')}`;
  return ` for ${WAITS[reason]}${place}${end}`;
}

const stepsThatAre = (wanted: string, { steps }: PlanOutcome): string[] =>
  steps.filter(([, status]) => status === wanted).map(([name]) => name);

/** A plan that failed and was undone has still run to its end, so its job's state is `succeeded`. */
function badgeOf({ state, plan }: JobRow): readonly [Tone, string] {
  if (state !== 'succeeded') return [state === 'dead' ? 'bad' : 'idle', state ?? 'no longer in the queue'];
  if (!plan || plan.status === 'succeeded') return ['good', 'succeeded'];
  if (plan.status === 'partial') return ['warn', 'succeeded in part'];
  if (stepsThatAre('compensated', plan).length === 0) return ['bad', 'failed'];
  return ['bad', `failed, and was ${stepsThatAre('succeeded', plan).length > 0 ? 'partly ' : ''}undone`];
}

function stepsText({ state, plan }: JobRow): string {
  if (!plan || (plan.status === 'succeeded' && state === 'succeeded')) return '';
  const texts = { ...STEP_TEXTS, ...(plan.status === 'failed' && { succeeded: 'Done, and not undone' }) };
  return Object.entries(texts)
    .map(([status, text]) => [text, shortList(stepsThatAre(status, plan))])
    .flatMap(([text, steps]) => (steps ? ` ${text}: ${steps}.` : []))
    .join('');
}

function State({ job }: { job: JobRow }): VNode {
  const [tone, text] = badgeOf(job);
  return (
    <>
      <span class={`badge ${tone}`}>{text}</span>
      {job.waitingFor && waitText(job.waitingFor)}
      {stepsText(job)}
    </>
  );
}

/** What came of an action. `job` is missing while the queue does not answer. */
function Outcome({ attempt, job }: { attempt: Attempt; job: JobRow | undefined }): VNode {
  const { action, diedAt, outcome } = attempt;
  const isSameLetter = job?.state === 'dead' && job.diedAt === diedAt;
  const moved = isSameLetter ? undefined : job;
  const isGone = moved !== undefined && moved.state === undefined;
  const isUnsure = outcome === 'unknown' || outcome === 'sending';

  if (action === 'discard' && (outcome === 'done' || (isUnsure && isGone)))
    return <span class="badge idle">discarded</span>;
  if (outcome === 'done')
    return (
      <>
        was {ACTIONS_TAKEN[action]}
        {moved ? (
          <>
            , and is now <State job={moved} />
          </>
        ) : (
          '.'
        )}
      </>
    );
  // Somebody else's action may be what moved it, so the page says only what it sees.
  if (outcome === 'unknown' && moved)
    return (
      <>
        has moved on since you chose to {action} it, and is now <State job={moved} />
      </>
    );

  const [tone, badge, text] = outcomeText(attempt);
  return (
    <>
      <span class={`badge ${tone}`}>{badge}</span> {text}
      {outcome === 'unknown' && isSameLetter && ' It is still a dead letter, and trying again is safe.'}
      {outcome === 'refused' && moved?.state && (
        <>
          {' '}
          It is now <State job={moved} />
        </>
      )}
    </>
  );
}

export function Jobs({ jobs, attempts }: { jobs: readonly JobRow[]; attempts: View['followed'] }): VNode {
  const found = jobs.filter(({ ticket, isFound }) => isFound && !attempts.has(ticket));
  return (
    <ul id="jobs" aria-live="polite">
      {[...attempts].map(([ticket, attempt]) => (
        <li key={ticket}>
          <Id id={ticket} /> <Outcome attempt={attempt} job={jobs.find((job) => job.ticket === ticket)} />
        </li>
      ))}
      {found.map((job) => (
        <li key={job.ticket}>
          <Id id={job.ticket} /> <State job={job} />
        </li>
      ))}
    </ul>
  );
}
