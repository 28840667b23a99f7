import { html } from './html.js';

export const Id = ({ id }) => html`<code>${id ?? '–'}</code>`;

/** Each row is a key and its cells. It can take the focus, for scrolling and when a row's button goes. */
export function Table({ id, label, headings, rows, whenEmpty = 'None.' }) {
  const table = html`<table>
    <thead>
      <tr>
        ${headings.map((heading) => html`<th>${heading}</th>`)}
      </tr>
    </thead>
    <tbody>
      ${rows.map(
        ([key, cells]) =>
          html`<tr key=${key}>
            ${cells.map((cell) => html`<td>${cell}</td>`)}
          </tr>`,
      )}
    </tbody>
  </table>`;
  return html`<div id=${id} class="scroll" tabindex="0" role="group" aria-label=${label}>
    ${rows.length > 0 ? table : html`<p class="muted">${whenEmpty}</p>`}
  </div>`;
}
