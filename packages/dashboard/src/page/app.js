import { Cards } from './cards.js';
import { DeadLetters } from './dead-letters.js';
import { Failures } from './failures.js';
import { clock, counted } from './format.js';
import { html } from './html.js';
import { Audit, Consumers, Processes, Systems } from './panels.js';

function scopeOf({ processes, servedBy }) {
  return processes.length > 1
    ? counted(processes.length, 'process', 'processes')
    : `One process, ${servedBy}`;
}

export function App({ summary: [tone, text], dataAt, isOffline, isPaused, ...parts }) {
  const { state } = parts;
  const main =
    state &&
    html`<main class=${isOffline ? 'offline' : ''}>
      <${Cards} ...${parts} />
      <${Processes} ...${state} />
      <${Failures} ...${parts} />
      <${DeadLetters} ...${parts} />
      <${Consumers} ...${state} />
      <${Systems} ...${state} />
      <${Audit} ...${state} />
    </main>`;
  return html`<header>
      <h1>Breakwater</h1>
      <p id="summary" role="status" class=${tone}>${text}</p>
      <p id="paused" class="badge warn" hidden=${!isPaused}>Failures wait while text is selected</p>
      <p id="process">
        ${state && `${scopeOf(state)} · figures of 5 s, charts of a minute · ${clock(dataAt)}`}
      </p>
    </header>
    ${main}`;
}
