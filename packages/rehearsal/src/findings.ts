import type { ResilienceEvent } from '../../core/src/index.js';
import { describeError } from '../../module/src/index.js';
import { readInteger, readText } from '../../platform/src/internal.js';
import type { RehearsalFinding, RehearsalRow } from './rehearsal-report.js';
import type { RehearsalRule } from './rehearse.options.js';
import type { ScenarioResult, FaultPlan, RehearsalContext, Run } from './run.js';
import type { RehearsedStep } from './steps.js';

const HANGS = 'Nothing ended the wait. Add @Timeout, or give the client a timeout of its own.';
const HANGS_PROTECTED = `${HANGS} protectClients ends only a read of a database or Redis, in a request that has written nothing.`;

const PROTECTION_NOTES = {
  held: 'connection held',
  resent: 'read sent again',
  dropped: 'read-only connection closed',
  reclaimed: 'lost connection replaced',
  cut: 'cut as frozen',
};

const withoutAddress = ({ name }: RehearsedStep): string => name.replace(/ \([^(]*\)$/, '');

export function rowOf({ step, fault }: FaultPlan, { result, events, appliedWrites }: Run): RehearsalRow {
  const { got, hasFailed } = outcomeOf(result);
  return {
    step: step.name,
    fault,
    got,
    policies: policiesIn(events),
    stood: hasFailed ? appliedWrites.map(withoutAddress) : [],
  };
}

export const notRehearsed = ({ step, fault }: FaultPlan, why: string): RehearsalRow => ({
  step: step.name,
  fault,
  got: `not rehearsed: ${why}`,
  policies: '',
  stood: [],
});

export function findingsOf(
  { step, fault }: FaultPlan,
  run: Run,
  baseline: Run,
  { protection }: RehearsalContext,
): RehearsalFinding[] {
  const problems = repeatsIn(run, baseline).map((message): [RehearsalRule, string] => ['repeated', message]);
  if (!run.result) problems.push(['hangs', protection?.covers(step.call.remote) ? HANGS_PROTECTED : HANGS]);
  for (const error of run.crashes.slice(0, 1))
    problems.push(['crashes', `Nothing handled this, which would end the process: ${describe(error)}`]);
  return problems.map(([rule, message]) => ({ rule, step: step.name, fault, message }));
}

/** A write that the baseline run does not make, such as one that undoes another, is no repeat. */
function repeatsIn(run: Run, baseline: Run): string[] {
  const countIn = ({ appliedWrites }: Run, signature: string): number =>
    appliedWrites.filter((step) => step.signature === signature).length;
  const unkeyed = new Map(
    run.appliedWrites.filter(({ call }) => !call.hasIdempotencyKey?.()).map((step) => [step.signature, step]),
  );
  return [...unkeyed].flatMap(([signature, step]) => {
    const [times, usual] = [countIn(run, signature), countIn(baseline, signature)];
    return usual > 0 && times > usual
      ? `${withoutAddress(step)} arrived ${times} times, and not ${usual}, with no idempotency key.`
      : [];
  });
}

function describe(error: unknown): string {
  const { name, message } = describeError(error);
  return `${name}: ${message}`;
}

/** Understands a response from supertest, fetch, axios or Fastify's `inject`. */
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
  const status = readInteger(result.value, 'status') ?? readInteger(result.value, 'statusCode');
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
