import { clock, counted } from './format.js';
import { html } from './html.js';
import { Id, Table } from './table.js';

function whenNone({ failures: { since, awaited }, isSearch, deadLetters }) {
  if (awaited > 0) return `Asking ${counted(awaited, 'more process', 'more processes')}…`;
  if (!isSearch) return 'None. A search also finds 4xx answers and refused calls.';
  if (deadLetters?.isAsking) return 'Asking the queue…';
  if (deadLetters?.rows?.length + deadLetters?.jobs?.length > 0) return 'It is in the queue, below.';
  return `Not found. The running processes remember failures since ${clock(since)}.`;
}

export function Failures({ state, view, change }) {
  const { failures, dependencies, processes } = state;
  const isFleet = processes.length > 1 || state.gone.length > 0;
  const rows = failures.rows.map(
    ({ key, at, requestId, process, dependency, operation, outcome, message }) => [
      key,
      [
        clock(at),
        html`<${Id} id=${requestId} />`,
        ...(isFleet ? [process] : []),
        dependency ?? '–',
        operation,
        outcome,
        message,
      ],
    ],
  );
  const headings = [
    'Time',
    'Request id',
    ...(isFleet ? ['Process'] : []),
    'Dependency',
    'Where',
    'Outcome',
    'Error',
  ];
  const names = new Set(
    [view.dependency, ...dependencies.map(({ name }) => name)].filter(Boolean).toSorted(),
  );
  return html`<section class="panel">
    <div class="heading">
      <h2>Recent failures</h2>
      <div class="actions">
        <select
          id="dependency"
          aria-label="Dependency"
          disabled=${state.isSearch}
          onChange=${({ target }) => change({ dependency: target.value })}
        >
          <option value="">All dependencies</option>
          ${[...names].map((name) => html`<option key=${name} value=${name}>${name}</option>`)}
        </select>
        <input
          id="search"
          type="search"
          placeholder="Find a request id or ticket"
          aria-label="Find a request id or ticket"
          onInput=${({ target }) => change({ search: target.value }, { isTyping: true })}
        />
      </div>
    </div>
    <${Table}
      id="failures"
      label="Recent failures"
      headings=${headings}
      rows=${rows}
      whenEmpty=${whenNone(state)}
    />
  </section>`;
}
