/** Bounds on how long a circuit stays open, in milliseconds. */
export interface OpenRange {
  readonly min: number;
  readonly max: number;
}

const SHARE_OF_OUTAGE = 0.1;
const JITTER = 0.2;

/** A blip costs little, and a long outage is probed seldom. The jitter keeps a fleet from probing in step. */
export function openTimeAfter(outageMs: number, openFor: number | OpenRange): number {
  if (typeof openFor === 'number') return openFor;
  const ms = Math.min(openFor.max, Math.max(openFor.min, outageMs * SHARE_OF_OUTAGE));
  return Math.ceil(ms * (1 + JITTER * (2 * Math.random() - 1)));
}

export function longestOpenTime(openFor: number | OpenRange): number {
  return typeof openFor === 'number' ? openFor : openFor.max;
}
