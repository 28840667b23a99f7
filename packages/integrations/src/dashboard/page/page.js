// All text goes in as text nodes; nothing here parses markup.
const POLL_MS = 1_000;
const RECENT_SECONDS = 5;
const SVG = 'http://www.w3.org/2000/svg';

const byId = (id) => document.getElementById(id);
const sum = (seconds, field) => seconds.reduce((total, second) => total + second[field], 0);
const count = (value) => value.toLocaleString('en', { maximumFractionDigits: value < 10 ? 1 : 0 });
const duration = (ms) => (ms >= 1_000 ? `${count(ms / 1_000)} s` : `${count(ms)} ms`);
const clock = (at) => new Date(at).toLocaleTimeString('en-GB');

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children.filter((child) => child !== undefined && child !== false));
  return node;
}

/** `floor` keeps noise from filling the chart. A short gap in the values is bridged, and a long one shows as zero. */
function sparkline(className, values, floor) {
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

function errorShare(seconds) {
  const calls = sum(seconds, 'calls');
  return calls === 0 ? null : sum(seconds, 'errors') / calls;
}

function toneOf({ circuit, seconds }) {
  const share = errorShare(seconds.slice(-RECENT_SECONDS));
  if (circuit === 'open' || share >= 0.5) return 'bad';
  return circuit === 'half-open' || share >= 0.05 ? 'warn' : 'good';
}

function circuitBadge({ circuit, forced, keys }) {
  const tone = { open: 'bad', 'half-open': 'warn', closed: 'good' }[circuit] ?? 'idle';
  const text = forced
    ? 'forced open'
    : keys?.open
      ? `${keys.open} of ${keys.all} circuits open`
      : circuit
        ? circuit === 'half-open'
          ? circuit
          : `circuit ${circuit}`
        : 'no breaker';
  return element('span', `badge ${tone}`, text);
}

function poolBar({ name, running, queued, maxConcurrent }) {
  const fill = element(
    'div',
    running >= maxConcurrent ? 'bad' : running >= maxConcurrent * 0.8 ? 'warn' : 'good',
  );
  fill.style.width = `${(running / maxConcurrent) * 100}%`;
  const use = `${running} of ${maxConcurrent}${queued > 0 ? `, ${queued} waiting` : ''}`;
  return element(
    'div',
    'pool muted',
    element('span', '', `Pool ${name}`),
    element('span', '', use),
    element('div', 'bar', fill),
  );
}

function card(dependency) {
  const { name, seconds, pools } = dependency;
  const recent = seconds.slice(-RECENT_SECONDS);
  const share = errorShare(recent);
  const latency = recent.findLast(({ p95Ms }) => p95Ms !== null)?.p95Ms;
  const figure = (label, ...value) =>
    element('div', '', element('dt', '', label), element('dd', '', ...value));
  return element(
    'article',
    `card ${toneOf(dependency)}`,
    element('div', 'heading', element('h3', '', name), circuitBadge(dependency)),
    element(
      'dl',
      'charts',
      figure(
        'Calls / s',
        count(sum(recent, 'calls') / RECENT_SECONDS),
        sparkline(
          'rate',
          seconds.map(({ calls }) => calls),
          5,
        ),
      ),
      figure(
        'Errors',
        share === null ? '–' : `${Math.round(share * 100)}%`,
        sparkline(
          'errors',
          seconds.map((second) => errorShare([second]) ?? 0),
          1,
        ),
      ),
      figure(
        'Latency p95',
        latency === undefined ? '–' : duration(latency),
        sparkline(
          'latency',
          seconds.map(({ p95Ms }) => p95Ms),
          50,
        ),
      ),
    ),
    element(
      'dl',
      '',
      ...[
        ['Retries', 'retries'],
        ['Refused', 'refused'],
        ['Fallbacks', 'fallbacks'],
      ].map(([label, field]) => figure(label, count(sum(seconds, field)))),
    ),
    ...pools.map(poolBar),
  );
}

function table(headings, rows, whenEmpty) {
  if (rows.length === 0) return element('p', 'muted', whenEmpty);
  const row = (tag, cells) => element('tr', '', ...cells.map((cell) => element(tag, '', cell)));
  return element(
    'table',
    '',
    element('thead', '', row('th', headings)),
    element('tbody', '', ...rows.map((cells) => row('td', cells))),
  );
}

const idCell = (id) => element('code', '', id ?? '–');

function failuresTable(failures, isSearch) {
  const rows = failures.map(({ at, requestId, operation, outcome, message }) => [
    clock(at),
    idCell(requestId),
    operation,
    outcome,
    message,
  ]);
  return table(
    ['Time', 'Request id', 'Where', 'Outcome', 'Error'],
    rows,
    isSearch
      ? 'This process remembers no failure with that id.'
      : 'None. A search also finds 4xx answers and refused calls.',
  );
}

function deadLettersTable({ rows = [], count: total, problem } = { problem: 'This app has no queue.' }) {
  const cells = rows.map(({ diedAt, id, name, requestId, delivery, code, message }) => [
    new Date(diedAt).toLocaleString('en-GB'),
    idCell(id),
    idCell(requestId),
    name,
    element(
      'span',
      `badge ${delivery === 'unknown' ? 'warn' : 'idle'}`,
      delivery === 'unknown' ? 'may have happened' : 'not done',
    ),
    `${code}: ${message}`,
  ]);
  const more = total > rows.length && element('p', 'muted', `The newest ${rows.length} of ${total}.`);
  return element(
    'div',
    '',
    table(['Died', 'Id', 'Request id', 'Job', 'Work', 'Error'], cells, problem ?? 'None.'),
    more,
  );
}

function auditItems({ checks, findings }) {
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

function summaryOf({ dependencies, store, faults }) {
  const troubled = dependencies.filter((dependency) => toneOf(dependency) !== 'good');
  const notes = [
    ...troubled.map(({ name, circuit }) =>
      circuit === 'open' || circuit === 'half-open' ? `${name}: circuit ${circuit}` : `${name} is failing`,
    ),
    ...(store === 'down' ? ['Redis is away, so limits are local'] : []),
    ...faults.map((name) => `a fault is injected into ${name}`),
  ];
  if (notes.length === 0)
    return ['good', dependencies.length > 0 ? 'No dependency is failing' : 'No guarded methods'];
  return [troubled.some((dependency) => toneOf(dependency) === 'bad') ? 'bad' : 'warn', notes.join(' · ')];
}

function say([tone, text]) {
  Object.assign(byId('summary'), { className: tone, textContent: text });
  document.title = tone === 'good' ? 'Breakwater' : `⚠ ${text}`;
}

/** Leaves a part alone while text in it is selected, so that an id can be copied. */
function show(id, ...nodes) {
  const selection = getSelection();
  if (selection.isCollapsed || !byId(id).contains(selection.anchorNode)) byId(id).replaceChildren(...nodes);
}

async function refresh() {
  const requestId = byId('search').value.trim();
  // The page's own query goes along, for a guard that reads a token from it.
  const url = new URL(location.href);
  url.pathname = `${url.pathname.replace(/\/$/, '')}/data`;
  url.searchParams.set('request_id', requestId);
  try {
    const response = await fetch(url.pathname + url.search, { signal: AbortSignal.timeout(5_000) });
    if (!response.ok) throw new Error(`it answered ${response.status}`);
    const state = await response.json();
    const rank = (dependency) => ['bad', 'warn', 'good'].indexOf(toneOf(dependency));
    show(
      'dependencies',
      ...state.dependencies.toSorted((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name)).map(card),
    );
    if (requestId === byId('search').value.trim())
      show('failures', failuresTable(state.failures, requestId !== ''));
    show('dead-letters', deadLettersTable(state.deadLetters));
    show('audit', ...auditItems(state.audit));
    byId('process').textContent = `The last minute of ${state.process} · ${clock(Date.now())}`;
    say(summaryOf(state));
    document.body.classList.remove('offline');
  } catch (error) {
    say(['bad', `No news from the app: ${error.message}`]);
    document.body.classList.add('offline');
  }
}

byId('search').addEventListener('input', refresh);
for (;;) {
  if (!document.hidden) await refresh();
  await new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
