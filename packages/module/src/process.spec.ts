// What can only be seen from outside a real process.
import { createRequire } from 'node:module';
import { expect, it } from '@jest/globals';
import { freePort } from '../../../libs/servers/src/free-port.js';
import { afterTest } from '../../../libs/test-kit/src/fixtures.js';
import { describeWithPostgres, startPostgres } from '../../../libs/test-kit/src/postgres.js';
import { runProcess } from '../../../libs/test-kit/src/processes.js';

it('makes no Error for a call that succeeds, and no AbortController unless its signal is read', async () => {
  const nothing = { Error: 0, DOMException: 0, AbortController: 0 };
  expect(await runProcess('allocations')).toEqual({
    plain: nothing,
    stream: nothing,
    readsSignal: { ...nothing, AbortController: 1 },
    timesOut: { ...nothing, Error: 1 },
  });
});

it('leaves no listener, no warning and a flat heap after 200,000 calls under one signal', async () => {
  const { growthInBytes, ...rest } = await runProcess('long-lived-signal');
  expect(rest).toEqual({ listeners: 0, warnings: [] });
  expect(growthInBytes).toBeLessThan(1_000_000);
});

it('has no unhandled rejection when work ignores its signal and rejects late', async () => {
  expect(await runProcess('late-rejection')).toEqual({
    unhandled: 0,
    errors: ['TimeoutException', 'TimeoutException', 'TimeoutError'],
  });
});

it('has nothing to keep it alive when the app closes during a backoff', async () => {
  expect(await runProcess('close-in-backoff')).toEqual({
    failure: 'BUSY',
    timersInBackoff: 1,
    timersAfterClose: 0,
  });
});

it('holds none of 300 keyed requests of 1 MB', async () => {
  expect(await runProcess('keyed-uploads')).toBeLessThan(20_000_000);
});

describeWithPostgres('the watchers', () => {
  // Nest 11 loads its microservices whenever they are installed.
  const LOADED_BY_NEST = createRequire(import.meta.url)(
    '../../../node_modules/@nestjs/core/package.json',
  ).version.startsWith('11.')
    ? ['ClientProxy']
    : [];
  const NODE = ['fetch', 'http', 'http2', 'net', 'child_process', 'dns', 'fs', 'zlib', 'crypto', 'Promise'];

  it.each([
    ['esm', 'alone'],
    ['commonjs', 'alone'],
    ['commonjs', 'traced'],
  ])('work in %s, %s, change no result, and stop with the last app', async (format, company) => {
    const postgres = await startPostgres();
    afterTest(() => postgres.stop());
    expect(
      await runProcess('watchers', format, company, String(postgres.port), String(await freePort())),
    ).toEqual({
      unwatched: { runs: 1, watchers: [] },
      watched: {
        runs: 1,
        watchers: [...NODE, ...LOADED_BY_NEST, 'pg'],
      },
      fetched: 'refused',
      results: { promise: 1, callback: 2, options: 3, submitted: 4, error: '42601' },
      isTraced: company === 'traced',
      wrappedWithOneAppLeft: true,
      changedAfterwards: [],
      driversLoadedByUs: [],
      listensAfterwards: false,
    });
  });
});
