import { expect, it } from '@jest/globals';
import { copyPlainData } from './copy.js';

it('copies a key named __proto__ as data', () => {
  const copy = copyPlainData(JSON.parse('{"__proto__":{"isAdmin":true},"id":1}'));
  expect([copy.isAdmin, JSON.stringify(copy)]).toEqual([undefined, '{"__proto__":{"isAdmin":true},"id":1}']);
});

it('keeps getters and hidden properties, and makes frozen ones writable', () => {
  const original = Object.defineProperties({ list: [1] }, { hidden: { value: 2 }, shown: { get: () => 3 } });
  const copy = copyPlainData(Object.freeze(original));
  expect(copy.list).not.toBe(original.list);
  expect(Object.getOwnPropertyDescriptors(copy)).toEqual({
    list: { value: [1], writable: true, enumerable: true, configurable: true },
    hidden: { value: 2, writable: true, enumerable: false, configurable: true },
    shown: { get: expect.any(Function), enumerable: false, configurable: true },
  });
});
