import type { VNode } from 'preact';
import type { DashboardData } from '../src/api/payload.js';
import { Cards } from './cards.js';
import { DeadLetters } from './dead-letters.js';
import { Failures } from './failures.js';
import { clock, plural } from './format.js';
import { Incidents } from './incidents.js';
import { Audit, Consumers, Processes, Systems, WaitingJobs } from './panels.js';
import type { Summary } from './summary.js';
import type { SectionProps } from './view.js';

/** What polling has given so far. */
export interface PollState {
  readonly summary: Summary;
  readonly latest?: { readonly data: DashboardData; readonly at: number };
  readonly isOffline?: boolean;
  /** The table of failures is frozen while text in it is selected. */
  readonly isPaused?: boolean;
}

function scopeOf({ processes, servedBy }: DashboardData): string {
  return processes.length > 1 ? plural(processes.length, 'process', 'processes') : `One process, ${servedBy}`;
}

export function App({
  summary: [tone, text],
  latest,
  isOffline,
  isPaused,
  ...controls
}: PollState & Omit<SectionProps, 'data'>): VNode {
  return (
    <>
      <header>
        <h1>Breakwater</h1>
        <p id="summary" role="status" class={tone}>
          {text}
        </p>
        <p id="paused" class="badge warn" hidden={!isPaused}>
          Failures wait while text is selected
        </p>
        <p id="process">
          {latest && `${scopeOf(latest.data)} · figures of 5 s, charts of a minute · ${clock(latest.at)}`}
        </p>
      </header>
      {latest && (
        <main class={isOffline ? 'offline' : ''}>
          <Incidents data={latest.data} {...controls} />
          <Cards data={latest.data} {...controls} />
          <Processes {...latest.data} />
          <Failures data={latest.data} {...controls} />
          <DeadLetters data={latest.data} {...controls} />
          <WaitingJobs {...latest.data} />
          <Consumers {...latest.data} />
          <Systems {...latest.data} />
          <Audit {...latest.data} />
        </main>
      )}
    </>
  );
}
