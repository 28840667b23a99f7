// Polls the server and draws the page. Preact keeps each element between polls, and inserts all text as text.
import { render } from 'preact';
import type { Action, Resolution } from '../src/api/payload.js';
import { fetchData, postAction } from './api.js';
import { App, type PollState } from './app.js';
import { hasSelectionIn, keepingFocus } from './focus.js';
import { clock } from './format.js';
import { inOrderOf, keepingUnderPointer, underPointer } from './pointer.js';
import { summaryOf } from './summary.js';
import { filtersInUrl, urlWith } from './url.js';
import type { Attempt, View } from './view.js';

const POLL_MS = 1_000;
const HIDDEN_POLL_MS = 3_000;
/** Each search goes to every process, so it waits for a pause in the typing. */
const TYPING_PAUSE_MS = 250;
const MAX_FOLLOWED = 10;

const filters = filtersInUrl();
let view: View = {
  ...filters,
  typed: filters.search,
  page: 0,
  revision: '',
  followed: new Map(),
  circuits: new Map(),
  showsAll: false,
  showsAllIncidents: false,
};
let state: PollState = { summary: ['idle', 'Loading…'] };
let lastSent = 0;
let lastReceived = 0;
let typingTimer: number | undefined;

function draw(changes: Partial<PollState> = {}): void {
  state = { ...state, ...changes };
  const [tone, text] = state.summary;
  document.title = tone === 'good' ? 'Breakwater' : `⚠ ${text}`;
  const app = (
    <App {...state} view={view} change={change} search={search} act={(...args) => void act(...args)} />
  );
  keepingUnderPointer(() => keepingFocus(() => render(app, document.getElementById('app')!)));
  // The header is sticky, and the browser must not scroll a focused element under it.
  document.documentElement.style.scrollPaddingTop = `${document.querySelector('header')!.offsetHeight + 8}px`;
}

async function refresh(): Promise<void> {
  const [sequence, requestedView] = [++lastSent, view];
  const { data: body, isRefused } = await fetchData(requestedView);
  if (requestedView !== view || sequence < lastReceived) return;
  lastReceived = sequence;
  const { latest } = state;
  if (!body) {
    const age = latest ? `Data from ${clock(latest.at)}` : 'No data yet';
    const text = isRefused ? `${age}. Access is refused: sign in again` : `${age}, retrying`;
    return draw({ isOffline: true, summary: ['bad', text] });
  }
  // New failures would push the selected one off the list.
  const isPaused = hasSelectionIn('failures');
  const data = { ...body };
  if (latest && isPaused) data.failures = latest.data.failures;
  // What is known of an action stays known while the queue does not answer.
  if (body.deadLetters && !body.deadLetters.jobs) {
    const known = latest?.data.deadLetters?.jobs ?? [];
    data.deadLetters = { ...body.deadLetters, jobs: known.map((job) => ({ ...job, isFound: false })) };
  }
  if (latest && underPointer('#dependencies:has(button)'))
    data.dependencies = inOrderOf(latest.data.dependencies, body.dependencies);
  draw({ latest: { data, at: Date.now() }, isOffline: false, isPaused, summary: summaryOf(body) });
  if (!latest && view.search) showResults();
}

function change(changes: Partial<View>): void {
  view = { ...view, ...changes };
  draw();
  if (changes.typed !== undefined) clearTimeout(typingTimer);
  if (changes.typed !== undefined && changes.search === undefined) {
    typingTimer = setTimeout(() => change({ search: view.typed }), TYPING_PAUSE_MS);
    return;
  }
  history.replaceState(null, '', urlWith(view));
  void refresh();
}

function search(id: string): void {
  change({ search: id, typed: id });
  showResults();
}

function showResults(): void {
  const results = document.getElementById('results')!;
  results.scrollIntoView();
  results.focus({ preventScroll: true });
}

async function act(action: Action, id: string, question: string, letter?: Resolution): Promise<void> {
  if (!confirm(question)) return;
  const [list, at] = [letter ? 'followed' : 'circuits', Date.now()] as const;
  const attemptsWith = (result: Pick<Attempt, 'outcome' | 'reason'>): View['followed'] => {
    const others = [...view[list]].filter(([other]) => other !== id);
    const attempt = { action, at, diedAt: letter?.diedAt, ...result };
    return new Map([...others, [id, attempt] as const].slice(-MAX_FOLLOWED));
  };
  view = { ...view, [list]: attemptsWith({ outcome: 'sending' }) };
  draw();
  const result = await postAction(action, id, letter);
  change({ [list]: attemptsWith(result), revision: `${Date.now()}` });
}

draw();
for (;;) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, document.hidden ? HIDDEN_POLL_MS : POLL_MS));
}
