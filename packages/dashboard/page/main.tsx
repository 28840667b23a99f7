// Polls the server and draws the page. Preact keeps each element between polls, and inserts all text as text.
import { render } from 'preact';
import type { Action, Resolution } from '../src/api/payload.js';
import { fetchData, postAction } from './api.js';
import { App, type PollState } from './app.js';
import { hasSelectionIn, keepingFocus } from './focus.js';
import { clock } from './format.js';
import { summaryOf } from './summary.js';
import type { View } from './view.js';

const POLL_MS = 1_000;
const HIDDEN_POLL_MS = 3_000;
/** Each search goes to every process, so it waits for a pause in the typing. */
const TYPING_PAUSE_MS = 250;
const MAX_FOLLOWED = 10;

let view: View = { search: '', dependency: '', page: 0, revision: '', followed: new Map(), showsAll: false };
let state: PollState = { summary: ['idle', 'Loading…'] };
let lastSent = 0;
let lastReceived = 0;
let typingTimer: number | undefined;

function draw(changes: Partial<PollState> = {}): void {
  state = { ...state, ...changes };
  const [tone, text] = state.summary;
  document.title = tone === 'good' ? 'Breakwater' : `⚠ ${text}`;
  const app = <App {...state} view={view} change={change} act={(...args) => void act(...args)} />;
  keepingFocus(() => render(app, document.getElementById('app')!));
  // The header is sticky, and the browser must not scroll a focused element under it.
  document.documentElement.style.scrollPaddingTop = `${document.querySelector('header')!.offsetHeight + 8}px`;
}

async function refresh(): Promise<void> {
  const [sequence, requestedView] = [++lastSent, view];
  const { body, isRefused } = await fetchData(requestedView);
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
  const data = isPaused && latest ? { ...body, failures: latest.data.failures } : body;
  draw({ latest: { data, at: Date.now() }, isOffline: false, isPaused, summary: summaryOf(data) });
}

function change(changes: Partial<View>, { isTyping = false } = {}): void {
  if (isTyping) {
    clearTimeout(typingTimer);
    typingTimer = setTimeout(() => change(changes), TYPING_PAUSE_MS);
    return;
  }
  view = { ...view, ...changes };
  draw();
  void refresh();
}

async function act(action: Action, id: string, question: string, resolution?: Resolution): Promise<void> {
  if (!confirm(question)) return;
  const { body, status, isRefused } = await postAction(action, id, resolution);
  const isFollowed = body && action !== 'force' && action !== 'reset';
  const followed = isFollowed
    ? new Map([...view.followed, [id, action] as const].slice(-MAX_FOLLOWED))
    : view.followed;
  change({ followed, revision: `${Date.now()}` });

  if (isRefused) alert('That was refused, and nothing was done. Sign in again.');
  else if (status) alert(`That failed: the app answered ${status}.`);
  else if (!body) alert('The app did not answer. Look whether it was done before you try again.');
  else if (!body.isForAll && state.latest?.data.store)
    alert('The store is away, so that was done in one process only.');
}

draw();
for (;;) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, document.hidden ? HIDDEN_POLL_MS : POLL_MS));
}
