import { circuitText } from './cards.js';
import { count, counted, duration, listed } from './format.js';

/** A queue that is keeping up has a few jobs in it too. */
const LONG_BACKLOG = 50;
const LONG_WAIT_MS = 2_000;
/** One that has stopped is news for this long. It stays in the list of processes for longer. */
const GONE_IS_NEWS_MS = 60_000;

function noteOn(card, isFleet) {
  const { name, circuit, failingIn, processes } = card;
  const what = circuit && circuit !== 'closed' ? `${name}: ${circuitText(card)}` : `${name} is failing`;
  if (!isFleet || (processes > 1 && failingIn.length === processes)) return what;
  return `${what} in ${failingIn.length === 1 ? failingIn[0] : `${failingIn.length} of ${processes} processes`}`;
}

function notesOn(state) {
  const {
    dependencies,
    processes,
    gone,
    shed,
    faultyAnswers,
    faults,
    outbox,
    consumers,
    deadLetters = {},
  } = state;
  const failing = dependencies.filter(({ tone }) => tone !== 'good');
  const justGone = gone.filter(({ ageMs }) => ageMs < GONE_IS_NEWS_MS).map(({ name }) => name);
  return [
    failing[0] && [
      failing[0].tone,
      listed(
        failing.map((card) => noteOn(card, processes.length > 1)),
        ' · ',
      ),
    ],
    shed > 0 && ['bad', `${counted(shed, 'request')} shed in 30 s`],
    faultyAnswers[0] && [
      'bad',
      listed(
        faultyAnswers.map(({ what, times }) => `${what}, ${count(times)} times in 30 s`),
        ' · ',
      ),
    ],
    justGone[0] && ['warn', `${listed(justGone)} stopped reporting`],
    deadLetters.count > 0 && ['bad', counted(deadLetters.count, 'dead letter')],
    deadLetters.isAway && ['warn', 'the queue is not answering'],
    outbox?.oldestMs > LONG_WAIT_MS && [
      'warn',
      `${counted(outbox.backlog, 'job')} in the outbox, the oldest for ${duration(outbox.oldestMs)}`,
    ],
    ...consumers.map(({ name, stopped }) => stopped && ['bad', `the consumer of ${name} has stopped`]),
    ...consumers.map(({ name, held }) => held > 0 && ['warn', `${counted(held, 'event')} of ${name} held`]),
    state.isCutOff
      ? ['warn', 'Redis is away: this page shows one process only, and limits are local']
      : state.store === 'down' && ['warn', 'Redis is slow or away, so limits are local'],
    ...faults.map((name) => ['warn', `a fault is injected into ${name}`]),
  ].filter(Boolean);
}

/** The page's headline, as a tone and a text. */
export function summaryOf(state) {
  const [notes, backlog] = [notesOn(state), state.deadLetters?.backlog];
  if (backlog >= (notes.length > 0 ? 1 : LONG_BACKLOG))
    notes.push(['warn', `${counted(backlog, 'job')} in the queue`]);

  if (notes.length === 0)
    return ['good', state.dependencies.length > 0 ? 'No dependency is failing' : 'No guarded methods'];
  return [notes.some(([tone]) => tone === 'bad') ? 'bad' : 'warn', notes.map(([, text]) => text).join(' · ')];
}
