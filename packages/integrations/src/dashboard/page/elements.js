// All text goes in as text nodes; nothing here parses markup.
const SVG = 'http://www.w3.org/2000/svg';

export const byId = (id) => document.getElementById(id);
export const count = (value) => value.toLocaleString('en', { maximumFractionDigits: value < 10 ? 1 : 0 });
export const duration = (ms) => (ms >= 1_000 ? `${count(ms / 1_000)} s` : `${count(ms)} ms`);
export const clock = (at) => new Date(at).toLocaleTimeString('en-GB');

export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter((child) => child !== undefined && child !== false));
  return node;
}

/** `action` is what the page posts once the question has been confirmed. */
export function actionButton(label, question, action) {
  const button = element('button', '', label);
  Object.assign(button.dataset, { question, action: new URLSearchParams(action) });
  return button;
}

/** `floor` keeps noise from filling the chart. A short gap in the values is bridged, and a long one shows as zero. */
export function sparkline(className, values, floor) {
  const top = Math.max(floor, ...values);
  const bridged = (index) =>
    values.slice(Math.max(0, index - 2), index + 1).findLast((value) => value !== null) ?? 0;
  const points = values.map((_, index) => `${index},${30 - (bridged(index) / top) * 30}`).join(' ');
  const svg = document.createElementNS(SVG, 'svg');
  const attributes = {
    class: className,
    viewBox: `0 0 ${values.length - 1} 30`,
    preserveAspectRatio: 'none',
    'aria-hidden': 'true',
  };
  for (const [name, value] of Object.entries(attributes)) svg.setAttribute(name, value);
  for (const [tag, outline] of [
    ['polygon', `0,30 ${points} ${values.length - 1},30`],
    ['polyline', points],
  ]) {
    svg.appendChild(document.createElementNS(SVG, tag)).setAttribute('points', outline);
  }
  return svg;
}

export function table(headings, rows, whenEmpty) {
  if (rows.length === 0) return element('p', 'muted', whenEmpty);
  const row = (tag, cells) => element('tr', '', ...cells.map((cell) => element(tag, '', cell)));
  return element(
    'table',
    '',
    element('thead', '', row('th', headings)),
    element('tbody', '', ...rows.map((cells) => row('td', cells))),
  );
}
