import { html } from './html.js';
import { Id, Table } from './table.js';

const REASONS = {
  'in-doubt': 'Not retried, since it may have happened.',
  permanent: 'Not retried, since waiting would not mend it.',
  'out-of-time': 'Retried until its time ran out.',
  'max-tries': 'Retried as often as maxTries allows.',
  'not-undone': 'The plan failed, and this step could not be undone.',
  'worker-deaths': 'Its workers kept dying.',
  'not-runnable': 'No worker could run it.',
  'plan-changed': 'A deploy changed the plan, so no worker could run it.',
};
/** A replay of these goes on where the job stopped, and repeats nothing. */
const NEEDS_OTHER_CODE = new Set(['not-runnable', 'plan-changed']);
const HEADINGS = ['Died', 'Ticket', 'Job', 'Work', 'Error'];

function adviceOn({ reason, mayHaveHappened }) {
  if (NEEDS_OTHER_CODE.has(reason)) return 'Deploy code that can run it, then replay it.';
  return mayHaveHappened
    ? 'Ask the other system. Discard it if the work was done, and replay it if not.'
    : 'Mend the cause, then replay it.';
}

function Buttons({ id, reason, mayHaveHappened, act }) {
  const mayRepeat = mayHaveHappened && !NEEDS_OTHER_CODE.has(reason);
  const risk = mayRepeat ? ' It may have happened, and would then happen twice.' : '';
  return html`<div class="actions">
    <button onClick=${() => act('replay', id, `Run ${id} again?${risk}`)}>Replay</button>
    <button onClick=${() => act('discard', id, `Delete ${id} for good?`)}>Discard</button>
  </div>`;
}

function cellsOf(letter, act) {
  const { diedAt, id, name, step, requestId, mayHaveHappened, reason, code, message } = letter;
  return [
    new Date(diedAt).toLocaleString('en-GB'),
    html`<${Id} id=${id} />
      <p class="muted">request <${Id} id=${requestId} /></p>`,
    step === undefined ? name : `${name}, step ${step}`,
    mayHaveHappened
      ? html`<span class="badge warn">may have happened</span>`
      : html`<span class="badge idle">not done</span>`,
    html`${code}: ${message}
      <p class="muted">${REASONS[reason]} ${adviceOn(letter)}</p>
      ${act && html`<${Buttons} ...${letter} act=${act} />`}`,
  ];
}

/** A job that was searched for, replayed or discarded. */
function Job({ ticket, state, action }) {
  const tone = { succeeded: 'good', dead: 'bad' }[state] ?? 'idle';
  const text = state ?? (action === 'discard' ? 'discarded' : 'no longer in the queue');
  return html`<li>
    <${Id} id=${ticket} /> ${action === 'replay' && 'was replayed, and is now '}
    <span class="badge ${tone}">${text}</span>
  </li>`;
}

function Pager({ offset, rows, count, page, change }) {
  const last = offset + rows.length;
  // Not `disabled`, which would drop the keyboard's focus.
  const turn = (id, label, by, isPossible) =>
    html`<button
      id=${id}
      aria-disabled=${!isPossible}
      onClick=${() => isPossible && change({ page: page + by })}
    >
      ${label}
    </button>`;
  return html`<div id="pager" class="actions">
    <span id="page" class="muted">${offset + 1} to ${last} of ${count}</span>
    ${turn('newer', 'Newer', -1, offset > 0)}${turn('older', 'Older', 1, last < count)}
  </div>`;
}

export function DeadLetters({ state: { deadLetters, hasActions, isSearch }, view, change, act }) {
  if (!deadLetters) return null;
  const { rows = [], jobs = [], count = 0, isAway, isAsking } = deadLetters;
  const whenEmpty = isAway ? 'The queue is not answering.' : isAsking ? 'Asking the queue…' : 'None.';
  const cells = rows.map((letter) => [letter.id, cellsOf(letter, hasActions && act)]);
  return html`<section class="panel" tabindex="-1">
    <div class="heading">
      <h2>Dead letters</h2>
      ${!isSearch && rows.length > 0 && count > rows.length && html`<${Pager} ...${deadLetters} change=${change} />`}
    </div>
    <ul id="jobs" aria-live="polite">
      ${jobs.map((job) => html`<${Job} key=${job.ticket} ...${job} action=${view.followed.get(job.ticket)} />`)}
    </ul>
    <${Table}
      id="dead-letters"
      label="Dead letters"
      headings=${HEADINGS}
      rows=${cells}
      whenEmpty=${whenEmpty}
    />
  </section>`;
}
