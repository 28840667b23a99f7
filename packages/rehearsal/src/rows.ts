import type { ResilienceEvent } from '../../core/src/index.js';
import { describeError } from '../../module/src/index.js';
import { readInteger, readText } from '../../platform/src/internal.js';
import type { RehearsalRow } from './rehearsal-report.js';
import type { ScenarioResult, FaultPlan, Run } from './run.js';

const PROTECTION_NOTES = {
  held: 'connection held',
  resent: 'read sent again',
  dropped: 'read-only connection closed',
  reclaimed: 'lost connection replaced',
  cut: 'cut as frozen',
};

export function rowOf({ step, fault }: FaultPlan, { result, events, appliedWrites }: Run): RehearsalRow {
  const { got, hasFailed } = outcomeOf(result);
  return {
    step: step.name,
    place: step.place,
    fault,
    got,
    policies: policiesIn(events),
    stood: hasFailed ? appliedWrites.map(({ action }) => action) : [],
  };
}

export const notRehearsed = ({ step, fault }: FaultPlan, why: string): RehearsalRow => ({
  step: step.name,
  place: step.place,
  fault,
  got: `not rehearsed: ${why}`,
  policies: '',
  stood: [],
});

/** Understands a response from supertest, fetch, axios or Fastify's `inject`, and an error that stands for one. */
export function statusOf(result: ScenarioResult | undefined): number | undefined {
  if (!result) return undefined;
  const response = 'error' in result ? result.error : result.value;
  return (
    readInteger(response, 'status') ??
    readInteger(response, 'statusCode') ??
    readInteger(response, 'response', 'statusCode')
  );
}

export function outcomeOf(result: ScenarioResult | undefined): {
  readonly got: string;
  readonly hasFailed: boolean;
} {
  if (!result) return { got: 'no answer', hasFailed: true };
  if ('error' in result)
    return {
      got: `threw ${readText(result.error, 'code') ?? describeError(result.error).name}`,
      hasFailed: true,
    };
  const status = statusOf(result);
  const code =
    readText(result.value, 'body', 'error', 'code') ?? readText(result.value, 'data', 'error', 'code');
  return {
    got: [status ?? 'a result', code].filter(Boolean).join(' '),
    hasFailed: status !== undefined && status >= 400,
  };
}

function policiesIn(events: readonly ResilienceEvent[]): string {
  const retries = events.filter(({ type }) => type === 'retry').length;
  const notes = new Set(retries > 0 ? [retries === 1 ? '1 retry' : `${retries} retries`] : []);
  for (const event of events) {
    if (event.type === 'retry-withheld') notes.add(`retry withheld (${event.reason})`);
    if (event.type === 'fallback') notes.add('fallback');
    if (event.type === 'protection') notes.add(PROTECTION_NOTES[event.action]);
  }
  return [...notes].join(', ');
}
