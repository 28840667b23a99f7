import { render } from 'preact';
import { postAction, readState } from './api.js';
import { App } from './app.js';
import { hasSelectionIn, keepingFocus } from './focus.js';
import { clock } from './format.js';
import { html } from './html.js';
import { summaryOf } from './summary.js';

const POLL_MS = 1_000;
const HIDDEN_POLL_MS = 3_000;
/** Each search goes to every process, so it waits for a pause in the typing. */
const TYPING_PAUSE_MS = 250;
const MAX_FOLLOWED = 10;

/** What the operator has chosen. `followed` has the latest action on each ticket. */
let view = { search: '', dependency: '', page: 0, revision: '', followed: new Map(), showsAll: false };
/** The latest data, and how it is shown. */
let shown = { summary: ['idle', 'Loading…'] };
let [asked, answered] = [0, 0];
let typingTimer;

function draw(news) {
  shown = { ...shown, ...news };
  const [tone, text] = shown.summary;
  document.title = tone === 'good' ? 'Breakwater' : `⚠ ${text}`;
  keepingFocus(() =>
    render(
      html`<${App} ...${shown} view=${view} change=${change} act=${act} />`,
      document.getElementById('app'),
    ),
  );
  // So that the browser scrolls no focused element under it.
  document.documentElement.style.scrollPaddingTop = `${document.querySelector('header').offsetHeight + 8}px`;
}

async function refresh() {
  const [number, askedFor] = [++asked, view];
  const { body: state, isRefused } = await readState(askedFor);
  if (askedFor !== view || number < answered) return;
  answered = number;
  if (!state) {
    const age = shown.dataAt ? `Data from ${clock(shown.dataAt)}` : 'No data yet';
    return draw({
      isOffline: true,
      summary: ['bad', isRefused ? `${age}. Access is refused: sign in again` : `${age}, retrying`],
    });
  }
  // New failures would push the selected one off the list.
  const isPaused = hasSelectionIn('failures');
  if (isPaused) state.failures = shown.state.failures;
  draw({ state, dataAt: Date.now(), isOffline: false, isPaused, summary: summaryOf(state) });
}

function change(choices, { isTyping = false } = {}) {
  if (isTyping) {
    clearTimeout(typingTimer);
    typingTimer = setTimeout(change, TYPING_PAUSE_MS, choices);
    return;
  }
  view = { ...view, ...choices };
  draw({});
  void refresh();
}

async function act(action, id, question) {
  if (!confirm(question)) return;
  const { body, status, isRefused } = await postAction(action, id);
  const isFollowed = body && (action === 'replay' || action === 'discard');
  const followed = isFollowed
    ? new Map([...view.followed, [id, action]].slice(-MAX_FOLLOWED))
    : view.followed;
  change({ followed, revision: `${Date.now()}` });

  if (isRefused) alert('That was refused, and nothing was done. Sign in again.');
  else if (status) alert(`That failed: the app answered ${status}.`);
  else if (!body) alert('The app did not answer. Look whether it was done before you try again.');
  else if (!body.isForAll && shown.state.store) alert('Redis is away, so that was done in one process only.');
}

draw({});
for (;;) {
  await refresh();
  await new Promise((resolve) => setTimeout(resolve, document.hidden ? HIDDEN_POLL_MS : POLL_MS));
}
