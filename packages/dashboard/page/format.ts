import type { DependencyCard, ProtectionAction } from '../src/api/payload.js';

const NAMES_SHOWN = 3;
const ONE_DECIMAL = new Intl.NumberFormat('en', { maximumFractionDigits: 1 });
const WHOLE = new Intl.NumberFormat('en', { maximumFractionDigits: 0 });

export const count = (value: number): string => (value < 10 ? ONE_DECIMAL : WHOLE).format(value);
export const plural = (number: number, one: string, many = `${one}s`): string =>
  `${count(number)} ${number === 1 ? one : many}`;
export const duration = (ms: number): string => (ms >= 1_000 ? `${count(ms / 1_000)} s` : `${count(ms)} ms`);
export const clock = (at: number): string => new Date(at).toLocaleTimeString('en-GB');

/** Names the day too, unless it is today. */
export function dayAndClock(at: number, now: number): string {
  const dayOf = (time: number): string =>
    new Date(time).toLocaleDateString('en-GB', { day: 'numeric', month: 'short' });
  return dayOf(at) === dayOf(now) ? clock(at) : `${dayOf(at)}, ${clock(at)}`;
}

export function timeSpan(ms: number): string {
  const seconds = Math.max(1, Math.round(ms / 1_000));
  const minutes = Math.floor(seconds / 60);
  if (minutes >= 60) return `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
  return minutes > 0 ? `${minutes} min ${seconds % 60} s` : `${seconds} s`;
}

export function shortList(names: readonly string[], separator = ', '): string {
  const more = names.length - NAMES_SHOWN;
  return [...names.slice(0, NAMES_SHOWN), ...(more > 0 ? [`and ${more} more`] : [])].join(separator);
}

const PROTECTION_TEXTS: Readonly<Record<ProtectionAction, readonly [noun: string, rest: string]>> = {
  held: ['call', 'held'],
  resent: ['read', 'sent again'],
  dropped: ['read-only connection', 'closed'],
  reclaimed: ['lost connection', 'replaced'],
  cut: ['wait', 'ended while it was frozen'],
};

export function protectionText(action: ProtectionAction, times: number): string {
  const [noun, rest] = PROTECTION_TEXTS[action];
  return `${plural(times, noun)} ${rest}`;
}

export function circuitText({ circuit, forcedIn, forcedAt, openKeys }: DependencyCard): string {
  if (forcedIn > 0) return forcedAt ? 'forced open by an operator' : 'forced open';
  if (openKeys > 0) return `circuit open for ${plural(openKeys, 'key')}`;
  return circuit ? `circuit ${circuit}` : 'no breaker';
}
