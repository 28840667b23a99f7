import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { cases, revive } from '../../../../libs/client-errors/index.mjs';
import { thrownValues } from '../../../../libs/test-kit/src/thrown-values.js';
import { classify, InfrastructureException } from '../../../core/src/index.js';

const labelOf = (error) => {
  const { decision, ...verdict } = classify(error);
  return { transient: decision !== 'NON_RETRYABLE', ...verdict };
};

it.each(cases.map((each) => [each.id, each]))('classifies %s as labelled', (_, { error, expect: label }) => {
  expect(labelOf(revive(error))).toEqual(label);
});

it('calls nothing safe that may have been done, however it is wrapped', () => {
  const wrappers = [
    (cause) => new Error('wrapped', { cause }),
    (cause) => new InfrastructureException('DOWN', 'wrapped', { cause, retryable: true }),
    (cause) => new AggregateError([revive(cases[0].error), cause]),
  ];
  const risky = cases.filter(({ expect: label }) => label.delivery === 'unknown');
  const calledSafe = risky.filter(({ error }) =>
    wrappers.some((wrap) => classify(wrap(revive(error))).delivery !== 'unknown'),
  );
  expect(risky.length).toBeGreaterThan(50);
  expect(calledSafe.map(({ id }) => id)).toEqual([]);
});

it('always answers, after a bounded number of reads, whatever is thrown', () => {
  let reads = 0;
  const bases = [() => new Error('x'), () => ({}), () => new InfrastructureException('X', 'x')];
  const property = fc.property(
    thrownValues(bases, () => (reads += 1)),
    (make) => {
      reads = 0;
      const verdict = classify(make());
      expect(['business', 'system', 'programming', 'cancelled']).toContain(verdict.kind);
      expect(['not-sent', 'rejected', 'unknown']).toContain(verdict.delivery);
      expect(reads).toBeLessThan(40_000);
    },
  );
  fc.assert(property, { seed: 4, numRuns: 1_500 });
});
