import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { cases, revive } from '../../../../libs/client-errors/index.mjs';
import { classify, InfrastructureException } from '../index.js';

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
  const explode = () => {
    throw new Error('trap');
  };
  const endless = (leaves) =>
    new Proxy(function () {}, {
      get(_target, key) {
        reads += 1;
        if (key === 'prototype') return _target.prototype;
        return key === 'length' ? 2 ** 32 : Object.hasOwn(leaves, key) ? leaves[key] : endless(leaves);
      },
      getPrototypeOf: () => (reads += 1) && endless(leaves),
      apply: () => endless(leaves),
    });
  const revoked = Proxy.revocable({}, {});
  revoked.revoke();

  const key = fc.constantFrom(
    'cause',
    'errors',
    'code',
    'message',
    'name',
    'response',
    'status',
    'headers',
    'config',
    'meta',
    'getStatus',
    'getResponse',
    'severity',
    'sqlState',
    'details',
    'original',
    'constructor',
    Symbol.for('nestjs-breakwater.SystemException'),
  );
  const leaf = fc.oneof(
    fc.anything({ withBigInt: true, withMap: true, withNullPrototype: true, withTypedArray: true }),
    fc.constantFrom(
      'ECONNRESET',
      'ERR_CANCELED',
      '40001',
      503,
      true,
      explode,
      Symbol('x'),
      'x'.repeat(1_000_000),
    ),
  );
  const recipe = fc.array(
    fc.tuple(key, fc.constantFrom('value', 'getter', 'cycle', 'cycles', 'endless'), fc.nat(50)),
    { maxLength: 6 },
  );
  const leaves = [revoked.proxy, ...fc.sample(leaf, { seed: 4, numRuns: 50 })];

  const property = fc.property(recipe, fc.constantFrom('error', 'proxy', 'leaf'), (entries, shape) => {
    const error = new Error('x');
    const plain = Object.fromEntries(entries.map(([name, , index]) => [name, leaves[index]]));
    for (const [name, how, index] of entries) {
      const value = {
        value: () => leaves[index],
        cycle: () => error,
        cycles: () => Array(1_000).fill(error),
        endless: () => endless(plain),
      }[how]?.();
      Object.defineProperty(
        error,
        name,
        how === 'getter' ? { get: explode, configurable: true } : { value, configurable: true },
      );
    }
    reads = 0;
    const verdict = classify(
      shape === 'error' ? error : shape === 'proxy' ? endless(plain) : leaves[entries[0]?.[2] ?? 0],
    );
    expect(['business', 'system', 'programming', 'cancelled']).toContain(verdict.kind);
    expect(['not-sent', 'rejected', 'unknown']).toContain(verdict.delivery);
    expect(reads).toBeLessThan(20_000);
  });
  fc.assert(property, { seed: 4, numRuns: 1_500 });
});
