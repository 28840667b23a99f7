import { percentile } from '../../../../libs/load/src/index.js';
import { CALLS_PER_SECOND, PATIENCE_MS, PHASES, startOf, TOTAL_SECONDS, type Trace } from './script.js';

export interface Played {
  readonly subject: string;
  readonly trace: Trace;
  readonly duplicateCharges: number;
}

const BARS = '·▁▂▃▄▅▆▇█';
const LABEL_WIDTH = 15;
const RECOVERED_SHARE = 0.9;

/** The share of good answers among the calls that began in each second. */
function goodShares({ calls }: Trace): number[] {
  const good = calls.filter(({ succeeded, latencyMs }) => succeeded && latencyMs <= PATIENCE_MS);
  return Array.from(
    { length: TOTAL_SECONDS },
    (_, each) => good.filter(({ second }) => second === each).length / CALLS_PER_SECOND,
  );
}

function percent(shares: readonly number[]): number {
  return Math.round((shares.reduce((sum, share) => sum + share, 0) / shares.length) * 1_000) / 10;
}

export function scoreOf({ trace, duplicateCharges }: Played): object {
  const shares = goodShares(trace);
  const recovery = shares.slice(startOf('recovering'));
  const secondsDown = recovery.findLastIndex((share) => share < RECOVERED_SHARE) + 1;
  const isWhileDown = (second: number): boolean =>
    second >= startOf('slow') && second < startOf('recovering');
  const latencies = trace.calls.map(({ latencyMs }) => latencyMs);
  return {
    'good %': percent(shares),
    'good % while flaky': percent(shares.slice(startOf('flaky'), startOf('slow'))),
    'p99 ms': Math.round(percentile(latencies, 0.99)),
    requests: trace.sent.length,
    'while slow or dead': trace.sent.filter(isWhileDown).length,
    'duplicate charges': duplicateCharges,
    's to recover': secondsDown === recovery.length ? 'never' : secondsDown,
  };
}

export function chartOf(played: readonly Played[]): string {
  const barOf = (share: number): string => BARS[Math.round(share * (BARS.length - 1))]!;
  return [
    'Good answers, one column a second',
    ' '.repeat(LABEL_WIDTH) +
      PHASES.map(({ name, seconds }) => `|${name}`.slice(0, seconds).padEnd(seconds)).join(''),
    ...played.map(
      ({ subject, trace }) => subject.padEnd(LABEL_WIDTH) + goodShares(trace).map(barOf).join(''),
    ),
  ].join('\n');
}
