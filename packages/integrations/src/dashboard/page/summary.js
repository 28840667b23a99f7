import { toneOf } from './cards.js';
import { count, duration } from './elements.js';

/** A queue that is keeping up has a few jobs in it too. */
const LONG_BACKLOG = 50;
const LONG_WAIT_MS = 2_000;

const counted = (number, noun) => `${count(number)} ${noun}${number === 1 ? '' : 's'}`;

function noteOn(dependency) {
  const { name, circuit } = dependency;
  return [
    toneOf(dependency),
    circuit && circuit !== 'closed' ? `${name}: circuit ${circuit}` : `${name} is failing`,
  ];
}

/** The page's headline, as a tone and a text. */
export function summaryOf({ dependencies, store, faults, outbox, consumers = [], deadLetters = {} }) {
  const { count: dead, backlog, isAway } = deadLetters;
  const notes = [
    ...dependencies.map(noteOn).filter(([tone]) => tone !== 'good'),
    dead > 0 && ['bad', counted(dead, 'dead letter')],
    isAway && ['warn', 'the queue is not answering'],
    outbox?.oldestMs > LONG_WAIT_MS && [
      'warn',
      `${counted(outbox.backlog, 'job')} in the outbox, the oldest for ${duration(outbox.oldestMs)}`,
    ],
    ...consumers.map(({ name, held }) => held > 0 && ['warn', `${counted(held, 'event')} of ${name} held`]),
    store === 'down' && ['warn', 'Redis is away, so limits are local'],
    ...faults.map((name) => ['warn', `a fault is injected into ${name}`]),
  ].filter(Boolean);
  if (backlog >= (notes.length > 0 ? 1 : LONG_BACKLOG))
    notes.push(['warn', `${counted(backlog, 'job')} in the queue`]);

  if (notes.length === 0)
    return ['good', dependencies.length > 0 ? 'No dependency is failing' : 'No guarded methods'];
  return [notes.some(([tone]) => tone === 'bad') ? 'bad' : 'warn', notes.map(([, text]) => text).join(' · ')];
}
