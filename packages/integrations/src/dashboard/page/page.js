import { card, toneOf } from './cards.js';
import { byId, clock, element } from './elements.js';
import { summaryOf } from './summary.js';
import { auditItems, consumersTable, deadLettersTable, failuresTable, systemsTable } from './tables.js';

const POLL_MS = 1_000;
const HIDDEN_POLL_MS = 3_000;
const PATIENCE_MS = 5_000;

let letterPage = 0;
let dataAt;

/** The page's own query goes along, for a guard that reads a token from it. */
function ask(path, query, init) {
  const url = new URL(location.href);
  for (const [name, value] of new URLSearchParams(query)) url.searchParams.set(name, value);
  const target = `${url.pathname.replace(/\/$/, '')}/${path}${url.search}`;
  return fetch(target, { ...init, signal: AbortSignal.timeout(PATIENCE_MS) });
}

function say([tone, text]) {
  const summary = byId('summary');
  summary.className = tone;
  // A screen reader speaks at every write.
  if (summary.textContent !== text) summary.textContent = text;
  document.title = tone === 'good' ? 'Breakwater' : `⚠ ${text}`;
}

/** Leaves a part alone while text in it is selected, so that an id can be copied. Says whether it did. */
function show(id, ...nodes) {
  const [part, selection] = [byId(id), getSelection()];
  if (!selection.isCollapsed && part.contains(selection.anchorNode)) return true;
  if (
    part.children.length === nodes.length &&
    nodes.every((node, index) => node.isEqualNode(part.children[index]))
  )
    return false;

  const focused = part.contains(document.activeElement) ? document.activeElement.dataset.action : undefined;
  part.replaceChildren(...nodes);
  if (focused)
    [...part.querySelectorAll('button')]
      .find(({ dataset }) => dataset.action === focused)
      ?.focus({ preventScroll: true });
  return false;
}

function showFilter(names) {
  const filter = byId('dependency');
  const known = new Set([...filter.options].map(({ value }) => value));
  filter.append(
    ...names
      .filter((name) => !known.has(name))
      .map((name) => Object.assign(element('option', '', name), { value: name })),
  );
}

function showPager({ offset = 0, rows = [], count = 0 } = {}, isSearch) {
  const last = offset + rows.length;
  byId('pager').hidden = isSearch || (offset === 0 && last >= count);
  byId('page').textContent = `${Math.min(offset + 1, last)} to ${last} of ${count}`;
  byId('newer').disabled = offset === 0;
  byId('older').disabled = last >= count;
}

function render(state, isSearch) {
  const { dependencies, hasActions } = state;
  const rank = (dependency) => ['bad', 'warn', 'good'].indexOf(toneOf(dependency));
  const worstFirst = dependencies.toSorted((a, b) => rank(a) - rank(b) || a.name.localeCompare(b.name));
  const pauses = [
    show('dependencies', ...worstFirst.map((dependency) => card(dependency, hasActions))),
    show('failures', failuresTable(state.failures, isSearch)),
    show('dead-letters', deadLettersTable(state.deadLetters, hasActions)),
    show('consumers', consumersTable(state.consumers)),
    show('systems', systemsTable(state.systems)),
    show('audit', ...auditItems(state.audit)),
  ];
  byId('consumers').parentElement.hidden = !state.consumers;
  byId('paused').hidden = !pauses.includes(true);
  showFilter(dependencies.map(({ name }) => name));
  showPager(state.deadLetters, isSearch);
  byId('process').textContent = `Charts show the last minute of ${state.process} · ${clock(dataAt)}`;
  say(summaryOf(state));
}

function currentQuery() {
  // An id is often pasted from JSON or a log line, with its quotes.
  const search = byId('search').value.replaceAll(/^[\s"'`“”‘’]+|[\s"'`“”‘’,]+$/g, '');
  return { search, dependency: byId('dependency').value, page: letterPage };
}

async function refresh() {
  const query = currentQuery();
  const response = await ask('data', query).catch(() => undefined);
  const state = response?.ok ? await response.json().catch(() => undefined) : undefined;
  if (JSON.stringify(query) !== JSON.stringify(currentQuery())) return;

  document.body.classList.toggle('offline', !state);
  if (state) {
    dataAt = Date.now();
    render(state, query.search !== '');
    return;
  }
  const age = dataAt ? `Data from ${clock(dataAt)}` : 'No data yet';
  const isRefused = response?.status === 401 || response?.status === 403;
  say(['bad', isRefused ? `${age}. Access is refused: sign in again` : `${age}, retrying`]);
}

async function act({ question, action }) {
  if (!confirm(question)) return;
  const response = await ask('act', action, {
    method: 'POST',
    headers: { 'x-breakwater-action': '1' },
  }).catch(() => undefined);
  if (!response) alert('The app did not answer. Look whether it was done before you try again.');
  else if (!response.ok) alert(`That failed: the app answered ${response.status}.`);
  await refresh();
}

function turnPage(by) {
  letterPage = Math.max(0, letterPage + by);
  return refresh();
}

byId('search').addEventListener('input', refresh);
byId('dependency').addEventListener('change', refresh);
byId('newer').addEventListener('click', () => turnPage(-1));
byId('older').addEventListener('click', () => turnPage(1));
document.addEventListener('click', ({ target }) => target.dataset.action && act(target.dataset));
for (;;) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, document.hidden ? HIDDEN_POLL_MS : POLL_MS));
}
