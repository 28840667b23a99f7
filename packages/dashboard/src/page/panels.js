// The parts of the page that only show.
import { count, duration, listed } from './format.js';
import { html } from './html.js';
import { Table } from './table.js';

export function Processes({ processes, gone }) {
  if (processes.length + gone.length === 1) return null;
  return html`<section class="panel">
    <h2>Processes</h2>
    <ul id="processes">
      ${gone.map(({ id, name, ageMs }) => html`<li key=${id} class="badge warn">${name} gone for ${duration(ageMs)}</li>`)}
      ${processes.map(
        ({ id, name, isFailing, isRecorded }) =>
          html`<li key=${id} class="badge ${isFailing ? 'bad' : 'good'}">
            ${name}${isFailing && ' failing'}${!isRecorded && ' (circuits only)'}
          </li>`,
      )}
    </ul>
  </section>`;
}

export function Consumers({ consumers }) {
  if (consumers.length === 0) return null;
  const rows = consumers.map(({ name, held, retried, dead, stopped }) => [
    name,
    [
      stopped
        ? html`${name} <span class="badge bad">stopped</span>
            <p class="muted">${stopped}</p>`
        : name,
      ...[held, retried, dead].map(count),
    ],
  ]);
  return html`<section class="panel">
    <h2>Consumers</h2>
    <${Table}
      id="consumers"
      label="Consumers"
      headings=${['Event', 'Held now', 'Retries', 'Dead letters']}
      rows=${rows}
    />
  </section>`;
}

function OtherCalls({ isUnguarded, hasOwnTimeout, unguardedAt }) {
  if (!isUnguarded) return '–';
  return html`<span class="badge ${hasOwnTimeout ? 'idle' : 'warn'}"
      >${hasOwnTimeout ? "driver's timeout" : 'no guard'}</span
    >
    ${unguardedAt.map((place) => html`<p class="muted">${place}</p>`)}`;
}

export function Systems({ systems }) {
  const rows = systems.map((system) => {
    const { name, calls, errors, meanMs, guardedBy } = system;
    const mean = meanMs === undefined ? '–' : duration(meanMs);
    return [
      name,
      [
        name,
        count(calls),
        count(errors),
        mean,
        guardedBy.join(', ') || '–',
        html`<${OtherCalls} ...${system} />`,
      ],
    ];
  });
  const headings = ['System', 'Calls', 'Errors', 'Mean', 'Guarded by', 'Other calls'];
  return html`<section class="panel">
    <h2>What the app calls</h2>
    <${Table}
      id="systems"
      label="What the app calls"
      headings=${headings}
      rows=${rows}
      whenEmpty="None yet."
    />
  </section>`;
}

function Check({ title, status, note, findings }) {
  // Each fix is said once, with all the places that need it.
  const fixes = [...new Set(findings.map(({ message }) => message))].map((fix) => {
    const places = findings.filter(({ message }) => message === fix).map(({ operation }) => operation);
    return html`<p class="muted"><b title=${places.join(', ')}>${listed(places)}: </b>${fix}</p>`;
  });
  return html`<li>
    <span class="badge ${{ passed: 'good', failed: 'bad' }[status] ?? 'idle'}"
      >${status.replace('-', ' ')}</span
    >
    <span>${title}</span>
    ${note && html`<p class="muted">${note}</p>`}${fixes}
  </li>`;
}

export function Audit({ audit: { checks, findings } }) {
  return html`<section class="panel">
    <h2>Audit</h2>
    <ul id="audit">
      ${checks.map((check) => html`<${Check} ...${check} findings=${findings.filter(({ rule }) => rule === check.rule)} />`)}
    </ul>
  </section>`;
}
