import { actionButton, clock, count, duration, element, table } from './elements.js';

const REASONS = {
  'in-doubt': 'Not retried, since it may have happened.',
  permanent: 'Not retried, since waiting would not mend it.',
  'out-of-time': 'Retried until its time ran out.',
  'max-tries': 'Retried as often as maxTries allows.',
  'not-undone': 'The plan failed, and this step could not be undone.',
  'worker-deaths': 'Its workers kept dying.',
  'not-runnable': 'No worker could run it.',
};

const idCell = (id) => element('code', '', id ?? '–');

export function failuresTable({ rows, since }, isSearch) {
  const cells = rows.map(({ at, requestId, dependency, operation, outcome, message }) => [
    clock(at),
    idCell(requestId),
    dependency ?? '–',
    operation,
    outcome,
    message,
  ]);
  const memory = `This process remembers failures since ${clock(since.faults)}, refused and 4xx answers since ${clock(since.answers)}, and refused calls since ${clock(since.calls)}.`;
  const whenEmpty = isSearch
    ? `Not found. ${memory}`
    : 'None. A search also finds 4xx answers and refused calls.';
  return table(['Time', 'Request id', 'Dependency', 'Where', 'Outcome', 'Error'], cells, whenEmpty);
}

function letterButtons({ id, mayHaveHappened }) {
  const risk = mayHaveHappened ? ' It may have happened, and would then happen twice.' : '';
  return element(
    'div',
    'actions',
    actionButton('Replay', `Run ${id} again?${risk}`, { action: 'replay', id }),
    actionButton('Discard', `Delete ${id} for good?`, { action: 'discard', id }),
  );
}

function letterCells(letter, hasActions) {
  const { diedAt, id, name, step, requestId, mayHaveHappened, reason, code, message } = letter;
  const advice = mayHaveHappened
    ? 'Ask the other system. Discard it if the work was done, and replay it if not.'
    : 'Mend the cause, then replay it.';
  return [
    new Date(diedAt).toLocaleString('en-GB'),
    element('div', '', idCell(id), element('p', 'muted', 'request ', idCell(requestId))),
    step === undefined ? name : `${name}, step ${step}`,
    mayHaveHappened
      ? element('span', 'badge warn', 'may have happened')
      : element('span', 'badge idle', 'not done'),
    element(
      'div',
      '',
      `${code}: ${message}`,
      element('p', 'muted', `${REASONS[reason]} ${advice}`),
      hasActions && letterButtons(letter),
    ),
  ];
}

export function deadLettersTable(
  { rows = [], problem } = { problem: 'This app has no queue.' },
  hasActions = false,
) {
  const cells = rows.map((letter) => letterCells(letter, hasActions));
  return table(['Died', 'Ticket', 'Job', 'Work', 'Error'], cells, problem ?? 'None.');
}

export function consumersTable(consumers = []) {
  const cells = consumers.map(({ name, held, retried, dead }) => [name, ...[held, retried, dead].map(count)]);
  return table(['Event', 'Held now', 'Retries', 'Dead letters'], cells, 'None.');
}

export function systemsTable(systems) {
  const cells = systems.map(
    ({ kind, address, calls, errors, meanMs, guardedBy, unguardedCalls, unguardedAt, hasOwnTimeout }) => [
      `${kind} ${address}`,
      count(calls),
      count(errors),
      meanMs === undefined ? '–' : duration(meanMs),
      guardedBy.map(({ operation }) => operation).join(', ') || '–',
      unguardedCalls === 0
        ? '–'
        : element(
            'div',
            '',
            element(
              'span',
              hasOwnTimeout ? 'badge idle' : 'badge warn',
              hasOwnTimeout ? "driver's timeout" : 'no guard',
            ),
            ...unguardedAt.map((place) => element('p', 'muted', place)),
          ),
    ],
  );
  return table(['System', 'Calls', 'Errors', 'Mean', 'Guarded by', 'Other calls'], cells, 'None yet.');
}

export function auditItems({ checks, findings }) {
  return checks.map(({ rule, title, status, note }) =>
    element(
      'li',
      '',
      element(
        'span',
        `badge ${{ passed: 'good', failed: 'bad' }[status] ?? 'idle'}`,
        status.replace('-', ' '),
      ),
      element('span', '', title),
      note && element('p', 'muted', note),
      ...findings
        .filter((finding) => finding.rule === rule)
        .map(({ operation, message }) => element('p', 'muted', element('b', '', `${operation}: `), message)),
    ),
  );
}
