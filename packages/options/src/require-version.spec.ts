import { expect, it } from '@jest/globals';
import { requireVersion } from './require-version.js';

it('names the peer that is too old, and accepts one that is new enough or not installed', () => {
  expect(() => requireVersion('ioredis', '10.0.0', 'redisStore')).toThrow(
    /^redisStore needs ioredis 10.0.0 or later, and \d/,
  );
  expect(() => requireVersion('ioredis', '5.4.1', 'redisStore')).not.toThrow();
  expect(() => requireVersion('no-such-peer', '5.4.1', 'redisStore')).not.toThrow();
});
