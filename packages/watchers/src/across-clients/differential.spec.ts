// Generated handlers run plain and under each bare decorator, with the same faults. See libs/differential.
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { baselinesOf, compare, describeViolation, shrink } from '../../../../libs/differential/compare.mjs';
import { programOf } from '../../../../libs/differential/programs.mjs';
import { describeWithPostgres, startPostgres } from '../../../../libs/test-kit/src/postgres.js';

const DECORATORS = ['Retry', 'CircuitBreaker', 'Bulkhead', 'Timeout', 'Fallback'];
const BATCH_SIZE = 100;

function batchesOf(range) {
  const [first, last] = /^(\d+)-(\d+)$/.exec(range)?.slice(1).map(Number) ?? [];
  if (!(last - first + 1 >= BATCH_SIZE))
    throw new Error(
      `DIFFERENTIAL_SEEDS is "${range}"; use a range of ${BATCH_SIZE} seeds or more, such as 1000-2999.`,
    );
  const count = Math.ceil((last - first + 1) / BATCH_SIZE);
  return Array.from({ length: count }, (_, at) => first + at * BATCH_SIZE);
}

describeWithPostgres('a bare decorator on a generated handler', () => {
  let postgres;
  beforeAll(async () => void (postgres = await startPostgres()));
  afterAll(() => postgres.stop());

  describe.each(batchesOf(process.env.DIFFERENTIAL_SEEDS ?? '1-100'))('from seed %i', (first) => {
    let baselines;
    beforeAll(async () => {
      const programs = Array.from({ length: BATCH_SIZE }, (_, at) => programOf(first + at));
      baselines = await baselinesOf(postgres, programs);
    });

    it('is compared with handlers that work, and that their faults break', () => {
      expect(baselines.filter(({ faultless }) => faultless.saidItFailed)).toEqual([]);
      const halfDone = baselines.filter(({ plain }) => plain.saidItFailed && plain.effects.length > 0);
      expect(halfDone.length).toBeGreaterThan(BATCH_SIZE / 10);
    });

    it.each(DECORATORS)(
      '@%s repeats nothing, loses nothing in silence, and ends no process',
      async (decorator) => {
        const { outcomes, violations } = await compare(postgres, decorator, baselines);
        if (violations.length > 0) violations[0] = await shrink(postgres, decorator, violations[0]);
        expect(violations.map(describeViolation)).toEqual([]);

        // A retry that never ran a method again would keep every rule.
        const rescued = outcomes.filter(
          ({ saidItFailed }, at) => !saidItFailed && baselines[at].plain.saidItFailed,
        );
        if (decorator === 'Retry') expect(rescued.length).toBeGreaterThan(BATCH_SIZE / 20);
      },
      300_000,
    );
  });
});
