import type { VNode } from 'preact';
import type { DeadLetterRow, QueueStatus } from '../src/api/payload.js';
import { plural } from './format.js';
import { Jobs } from './jobs.js';
import { Id, Table } from './table.js';
import type { Act, ChangeView, SectionProps } from './view.js';

const REASONS: Record<DeadLetterRow['reason'], string> = {
  'in-doubt': 'Not retried, since it may have happened.',
  permanent: 'Not retried, since waiting would not mend it.',
  'out-of-time': 'Retried until its time ran out.',
  'max-tries': 'Retried as often as maxTries allows.',
  'not-undone': 'The plan failed, and this step could not be undone.',
  'worker-deaths': 'Its workers kept dying.',
  'not-runnable': 'No worker could run it.',
  'plan-changed': 'A deploy changed the plan, so no worker could run it.',
};
/** A replay of these resumes where the job stopped, and repeats nothing. */
const NEEDS_OTHER_CODE = new Set<DeadLetterRow['reason']>(['not-runnable', 'plan-changed']);
const HEADINGS = ['Died', 'Ticket', 'Job', 'Work', 'Error'];

function adviceOn({ reason, mayHaveHappened }: DeadLetterRow): string {
  if (NEEDS_OTHER_CODE.has(reason)) return 'Deploy code that can run it, then replay it.';
  return mayHaveHappened
    ? 'Ask the other system. Resolve it if the work was done, and replay it if not.'
    : 'Mend the cause, then replay it.';
}

/** Asks for the result that the step would have given. */
function resolve({ id, step, diedAt }: DeadLetterRow, act: Act): void {
  const work = step === undefined ? id : `step ${step} of ${id}`;
  const text = prompt(`The result of ${work}, as JSON. Leave it empty if there is none.`)?.trim();
  if (text === undefined) return;
  let result: unknown;
  try {
    result = text === '' ? undefined : JSON.parse(text);
  } catch {
    return alert('That is not JSON, so nothing was done. Put text in double quotes.');
  }
  act('resolve', id, `Did ${work} happen? The job goes on as if it had succeeded.`, { diedAt, result });
}

function Buttons({ act, ...letter }: DeadLetterRow & { act: Act }): VNode {
  const { id, diedAt, reason, mayHaveHappened } = letter;
  const mayRepeat = mayHaveHappened && !NEEDS_OTHER_CODE.has(reason);
  const risk = mayRepeat ? ' It may have happened, and would then happen twice.' : '';
  return (
    <div class="actions">
      <button onClick={() => act('replay', id, `Run ${id} again?${risk}`, { diedAt })}>Replay</button>
      {mayRepeat && <button onClick={() => resolve(letter, act)}>Resolve</button>}
      <button onClick={() => act('discard', id, `Delete ${id} for good?`, { diedAt })}>Discard</button>
    </div>
  );
}

function Row({ letter, act }: { letter: DeadLetterRow; act: Act | undefined }): VNode {
  const { diedAt, id, name, step, requestId, mayHaveHappened, reason, code, message } = letter;
  return (
    <tr>
      <td>{new Date(diedAt).toLocaleString('en-GB')}</td>
      <td>
        <Id id={id} />
        <p class="muted">
          request <Id id={requestId} />
        </p>
      </td>
      <td>{step === undefined ? name : `${name}, step ${step}`}</td>
      <td>
        {mayHaveHappened ? (
          <span class="badge warn">may have happened</span>
        ) : (
          <span class="badge idle">not done</span>
        )}
      </td>
      <td>
        {code}: {message}
        <p class="muted">
          {REASONS[reason]} {adviceOn(letter)}
        </p>
        {act && <Buttons {...letter} act={act} />}
      </td>
    </tr>
  );
}

function Pager({
  offset = 0,
  rows = [],
  count = 0,
  page = 0,
  change,
}: QueueStatus & { change: ChangeView }): VNode {
  const last = offset + rows.length;
  // `disabled` would drop the keyboard's focus.
  const button = (id: string, label: string, by: number, isEnabled: boolean): VNode => (
    <button id={id} aria-disabled={!isEnabled} onClick={() => isEnabled && change({ page: page + by })}>
      {label}
    </button>
  );
  return (
    <div id="pager" class="actions">
      <span id="page" class="muted">
        {offset + 1} to {last} of {count}
      </span>
      {button('newer', 'Newer', -1, offset > 0)}
      {button('older', 'Older', 1, last < count)}
    </div>
  );
}

export function DeadLetters({ data, view, change, act }: SectionProps): VNode | null {
  const { deadLetters, hasActions, isSearch } = data;
  if (!deadLetters) return null;
  const { rows = [], jobs = [], count = 0, backlog = 0, isAway, isAsking } = deadLetters;
  const whenEmpty = isAway
    ? 'The queue is not answering.'
    : isAsking
      ? 'Asking the queue…'
      : 'No dead letters.';
  return (
    <section class="panel" tabIndex={-1}>
      <div class="heading">
        <h2>Jobs and dead letters</h2>
        {backlog > 0 && (
          <p id="backlog" class="muted">
            {plural(backlog, 'job')} in the queue
          </p>
        )}
        {!isSearch && rows.length > 0 && count > rows.length && <Pager {...deadLetters} change={change} />}
      </div>
      <Jobs jobs={jobs} attempts={view.followed} />
      <Table id="dead-letters" label="Dead letters" headings={HEADINGS} whenEmpty={whenEmpty}>
        {rows.map((letter) => (
          <Row key={letter.id} letter={letter} act={hasActions ? act : undefined} />
        ))}
      </Table>
    </section>
  );
}
