import { formatDuration } from '../../../../platform/src/internal.js';
import type { Named, StageAudit } from '../../operation/policy-definition.js';
import type { CircuitSettings } from './circuit-breaker.options.js';
import { longestOpenTime } from './open-time.js';
import { MIN_FAILURES } from './streak.js';

const MISSING =
  'It has no circuit breaker, so it keeps calling a dependency that is down. Add @CircuitBreaker.';

export function auditBreaker(breaker: Named<CircuitSettings> | undefined): StageAudit {
  return {
    title: 'Breaker',
    summary: breaker && `${breaker.name}: ${summaryOf(breaker)}`,
    problems: ({ isRoute }) => ({ breaker: breaker ? strictnessOf(breaker) : !isRoute && MISSING }),
  };
}

function summaryOf(settings: CircuitSettings): string {
  const { isAdaptive, consecutiveFailures, failureRate, window, openFor } = settings;
  const span = 'calls' in window ? `${window.calls} calls` : formatDuration(window.ms);
  const streak = isAdaptive ? `${MIN_FAILURES} or more in a row` : `${consecutiveFailures} in a row`;
  const times = typeof openFor === 'number' ? [openFor] : [openFor.min, openFor.max];
  return `${failureRate < Infinity ? `${failureRate}% of ${span}` : streak}, open ${times.map(formatDuration).join(' to ')}`;
}

function strictnessOf(settings: CircuitSettings): string | undefined {
  const { consecutiveFailures, minimumCalls, failureRate, openFor } = settings;
  const fewest = Math.min(consecutiveFailures, Math.ceil((minimumCalls * failureRate) / 100));
  if (fewest < 3)
    return `Its breaker can open after ${fewest === 1 ? 'one failure' : 'two failures'}, which a healthy dependency also has.`;
  if (failureRate < 10)
    return `Its breaker opens at ${failureRate}% failures, and then refuses the calls that would succeed.`;
  return longestOpenTime(openFor) > 300_000
    ? 'Its breaker stays open for over 5 minutes, long after most outages have ended.'
    : undefined;
}
