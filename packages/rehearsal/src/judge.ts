import type { ResilienceEvent } from '../../core/src/index.js';
import { describeError } from '../../module/src/index.js';
import { readInteger, readText } from '../../platform/src/internal.js';
import type { RehearsalFinding, RehearsalRow } from './rehearsal-report.js';
import type { RehearsalRule } from './rehearse.options.js';
import type { Ending, Plan, Run } from './run.js';
import type { RehearsedStep } from './steps.js';

const withoutAddress = ({ name }: RehearsedStep): string => name.replace(/ \([^(]*\)$/, '');

export function rowOf({ step, fault }: Plan, { ending, events, stood }: Run): RehearsalRow {
  const { got, hasFailed } = outcomeOf(ending);
  return {
    step: step.name,
    fault,
    got,
    policies: policiesIn(events),
    stood: hasFailed ? stood.map(withoutAddress) : [],
  };
}

export const notRehearsed = ({ step, fault }: Plan, why: string): RehearsalRow => ({
  step: step.name,
  fault,
  got: `not rehearsed: ${why}`,
  policies: '',
  stood: [],
});

export function findingsOf({ step, fault }: Plan, run: Run, clean: Run): RehearsalFinding[] {
  const problems: (readonly [RehearsalRule, string])[] = [
    ...repeatsIn(run, clean).map((message) => ['repeated', message] as const),
    ...(run.ending
      ? []
      : [
          [
            'hangs',
            'Nothing ended the wait. Add @Timeout, or give the client a timeout of its own.',
          ] as const,
        ]),
    ...run.crashes
      .slice(0, 1)
      .map(
        (error) =>
          ['crashes', `Nothing handled this, which would end the process: ${describe(error)}`] as const,
      ),
  ];
  return problems.map(([rule, message]) => ({ rule, step: step.name, fault, message }));
}

/** A write that the clean run does not make, such as one that undoes another, is no repeat. */
function repeatsIn(run: Run, clean: Run): string[] {
  const countIn = ({ stood }: Run, signature: string): number =>
    stood.filter((step) => step.signature === signature).length;
  const unkeyed = new Map(
    run.stood.filter(({ call }) => !call.hasIdempotencyKey?.()).map((step) => [step.signature, step]),
  );
  return [...unkeyed].flatMap(([signature, step]) => {
    const [times, usual] = [countIn(run, signature), countIn(clean, signature)];
    return usual > 0 && times > usual
      ? `${withoutAddress(step)} arrived ${times} times, and not ${usual}, with no idempotency key.`
      : [];
  });
}

function describe(error: unknown): string {
  const { name, message } = describeError(error);
  return `${name}: ${message}`;
}

/** It reads an answer of supertest, fetch, axios or Fastify's `inject`. */
export function outcomeOf(ending: Ending | undefined): { readonly got: string; readonly hasFailed: boolean } {
  if (!ending) return { got: 'no answer', hasFailed: true };
  if ('error' in ending)
    return {
      got: `threw ${readText(ending.error, 'code') ?? describeError(ending.error).name}`,
      hasFailed: true,
    };
  const status = readInteger(ending.value, 'status') ?? readInteger(ending.value, 'statusCode');
  const code =
    readText(ending.value, 'body', 'error', 'code') ?? readText(ending.value, 'data', 'error', 'code');
  return {
    got: [status ?? 'a result', code].filter(Boolean).join(' '),
    hasFailed: status !== undefined && status >= 400,
  };
}

function policiesIn(events: readonly ResilienceEvent[]): string {
  const retries = events.filter(({ type }) => type === 'retry').length;
  const notes = events.flatMap((event) =>
    event.type === 'retry-withheld'
      ? `retry withheld (${event.reason})`
      : event.type === 'fallback'
        ? 'fallback'
        : [],
  );
  return [...(retries > 0 ? [retries === 1 ? '1 retry' : `${retries} retries`] : []), ...new Set(notes)].join(
    ', ',
  );
}
