// The words for an incident, which the page, its headline and the Markdown share.
import type { Incident, LeftoverKind, Leftover } from '../src/api/incidents.js';
import { count, plural, timeSpan } from './format.js';
import type { Tone } from './view.js';

interface LeftoverText {
  readonly label: string;
  readonly tone: Tone;
  readonly one: string;
  readonly many?: string;
}

/** In the order in which they need a person. */
export const LEFTOVER_TEXTS: Readonly<Record<LeftoverKind, LeftoverText>> = {
  failedCompensation: { label: 'not undone', tone: 'bad', one: 'failed compensation' },
  deadLetter: { label: 'dead letter', tone: 'bad', one: 'dead letter' },
  unknownOutcome: {
    label: 'may have happened',
    tone: 'warn',
    one: 'call that may have happened',
    many: 'calls that may have happened',
  },
  waitingJob: { label: 'waiting', tone: 'idle', one: 'waiting job' },
};
const KINDS = Object.keys(LEFTOVER_TEXTS) as LeftoverKind[];

export const sum = (numbers: readonly number[]): number => numbers.reduce((a, b) => a + b, 0);

export const countLeft = ({ left }: Incident): number => sum(Object.values(left));

export function statusOf(incident: Incident): readonly [Tone, string] {
  if (incident.endedAt === undefined) return ['bad', 'ongoing'];
  return countLeft(incident) > 0 ? ['warn', 'over, not mended'] : ['idle', 'over'];
}

export const unlistedIn = (incident: Incident): number => countLeft(incident) - incident.leftovers.length;

export const worstFirst = ({ leftovers }: Incident): Leftover[] =>
  KINDS.flatMap((kind) => leftovers.filter((leftover) => leftover.kind === kind));

export const lengthOf = ({ startedAt, endedAt }: Incident, now: number): string =>
  timeSpan((endedAt ?? now) - startedAt);

export function leftText(incidents: readonly Incident[], kinds = KINDS): string {
  return kinds
    .flatMap((kind) => {
      const total = sum(incidents.map(({ left }) => left[kind]));
      return total > 0 ? plural(total, LEFTOVER_TEXTS[kind].one, LEFTOVER_TEXTS[kind].many) : [];
    })
    .join(', ');
}

export function savedText({ saved }: Incident): string {
  return Object.entries(saved)
    .flatMap(([means, times]) => (times > 0 ? `${count(times)} by a ${means}` : []))
    .join(', ');
}
