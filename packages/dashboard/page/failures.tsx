import type { VNode } from 'preact';
import type { DashboardData } from '../src/api/payload.js';
import { clock, plural } from './format.js';
import { Id, Table } from './table.js';
import type { SectionProps } from './view.js';

function emptyText({ failures: { since, awaited }, isSearch, deadLetters }: DashboardData): string {
  if (awaited > 0) return `Asking ${plural(awaited, 'more process', 'more processes')}…`;
  if (!isSearch) return 'None. A search also finds 4xx answers and refused calls.';
  if (deadLetters?.isAsking) return 'Asking the queue…';
  if (deadLetters?.rows?.length || deadLetters?.jobs?.some(({ isFound }) => isFound))
    return 'It is in the queue, below.';
  if (deadLetters?.isAway) return 'Not among the failures, and the queue could not be searched.';
  return `Not found. The running processes remember failures since ${clock(since)}.`;
}

function Filters({ data, view, change }: SectionProps): VNode {
  const names = new Set(
    [view.dependency, ...data.dependencies.map(({ name }) => name)].filter(Boolean).toSorted(),
  );
  return (
    <div class="actions">
      <select
        id="dependency"
        aria-label="Dependency"
        disabled={data.isSearch}
        value={view.dependency}
        onChange={({ currentTarget }) => change({ dependency: currentTarget.value })}
      >
        <option value="">All dependencies</option>
        {[...names].map((name) => (
          <option key={name} value={name}>
            {name}
          </option>
        ))}
      </select>
      <input
        id="search"
        type="search"
        placeholder="Find a request id or ticket"
        aria-label="Find a request id or ticket"
        value={view.typed}
        onInput={({ currentTarget }) => change({ typed: currentTarget.value })}
      />
    </div>
  );
}

export function Failures(props: SectionProps): VNode {
  const { failures, processes, gone } = props.data;
  const isFleet = processes.length > 1 || gone.length > 0;
  const headings = [
    'Time',
    'Request id',
    ...(isFleet ? ['Process'] : []),
    'Dependency',
    'Where',
    'Outcome',
    'Error',
  ];
  return (
    <section id="results" class="panel" tabIndex={-1}>
      <div class="heading">
        <h2>Recent failures</h2>
        <Filters {...props} />
      </div>
      <Table id="failures" label="Recent failures" headings={headings} whenEmpty={emptyText(props.data)}>
        {failures.rows.map((row) => (
          <tr key={row.key}>
            <td>{clock(row.at)}</td>
            <td>
              <Id id={row.requestId} />
            </td>
            {isFleet && <td>{row.process}</td>}
            <td>{row.dependency ?? '–'}</td>
            <td>{row.operation}</td>
            <td>{row.outcome}</td>
            <td>{row.message}</td>
          </tr>
        ))}
      </Table>
    </section>
  );
}
