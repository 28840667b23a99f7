import { withJitter } from '../../../../platform/src/internal.js';

/** Bounds on how long a circuit stays open, in milliseconds. */
export interface OpenRange {
  readonly min: number;
  readonly max: number;
}

const SHARE_OF_OUTAGE = 0.1;
const JITTER = { below: 0.2, above: 0.2 };

/** The open time grows with the outage, so a short one costs little and a long one is seldom probed. Jitter spreads a fleet's probes. */
export function openTimeAfter(outageMs: number, openFor: number | OpenRange): number {
  if (typeof openFor === 'number') return openFor;
  const ms = Math.min(openFor.max, Math.max(openFor.min, outageMs * SHARE_OF_OUTAGE));
  return Math.ceil(withJitter(ms, Infinity, JITTER));
}

export function longestOpenTime(openFor: number | OpenRange): number {
  return typeof openFor === 'number' ? openFor : openFor.max;
}
