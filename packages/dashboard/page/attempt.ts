import type { Action } from '../src/api/payload.js';
import type { Attempt, Tone } from './view.js';

const NAMES: Record<Action, string> = {
  force: 'Force open',
  reset: 'Reset',
  replay: 'Replay',
  resolve: 'Resolve',
  discard: 'Discard',
};
const OUTCOMES: Record<Attempt['outcome'], readonly [Tone, string]> = {
  sending: ['idle', 'sent'],
  done: ['good', 'done'],
  refused: ['bad', 'refused'],
  unknown: ['warn', 'not known yet'],
};

export function outcomeText({ action, outcome, reason = '' }: Attempt): [Tone, badge: string, text: string] {
  const [tone, text] = OUTCOMES[outcome];
  return [tone, `${NAMES[action]}: ${text}`, reason];
}
