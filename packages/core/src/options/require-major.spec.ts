import { expect, it } from '@jest/globals';
import { requireMajor } from './require-major.js';

it('names the peer that is too old, and accepts one that is new enough or not installed', () => {
  expect(() => requireMajor('ioredis', 99, 'redisStore')).toThrow(
    /^redisStore needs ioredis 99 or later, and \d/,
  );
  expect(() => requireMajor('ioredis', 5, 'redisStore')).not.toThrow();
  expect(() => requireMajor('no-such-peer', 5, 'redisStore')).not.toThrow();
});
