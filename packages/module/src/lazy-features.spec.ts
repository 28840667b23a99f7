// The built package loads a feature's code only when an app needs it.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { afterTest } from '../../../libs/test-kit/src/fixtures.js';

/** The source files of the features in these built files, by their source maps. */
function featureSourcesIn(urls: string[]): string[] {
  const sources = urls
    .map((url) => (url.startsWith('file:') ? fileURLToPath(url) : url))
    .map((path) => path.replace(/(breakwater-\w+)\.cjs$/, '$1.js').concat('.map'))
    .filter((path) => existsSync(path))
    .flatMap((path) => JSON.parse(readFileSync(path, 'utf8')).sources);
  const feature = /packages\/((?:idempotency|consumers|audit|jobs|durable|bullmq|tools)\/src\/.*)/;
  return sources.flatMap((path) => feature.exec(path)?.[1] ?? []).toSorted();
}

const packagesIn = (urls: string[]) => [...new Set(featureSourcesIn(urls).map((path) => path.split('/')[0]))];

it.each(['import', 'require'])('by %s, each feature is loaded at its first use', (format) => {
  const script = 'packages/module/src/fixtures/loaded-files.mjs';
  const { plain, audit, idempotency, consumers } = JSON.parse(
    execFileSync(process.execPath, ['--no-warnings', script, format], { encoding: 'utf8' }),
  );

  expect(plain.result).toEqual(['none', 'NOT_FOUND']);
  // Only what declares a feature: its plug, its decorator, its options and what can be injected.
  expect(featureSourcesIn(plain.files)).toEqual([
    'audit/src/audit.feature.ts',
    'audit/src/metrics-exporter.ts',
    'consumers/src/consumer.decorator.ts',
    'consumers/src/consumer.interceptor.ts',
    'consumers/src/consumers.feature.ts',
    'consumers/src/declaration.ts',
    'idempotency/src/declaration.ts',
    'idempotency/src/idempotency-records.ts',
    'idempotency/src/idempotency.feature.ts',
    'idempotency/src/idempotent.decorator.ts',
    'idempotency/src/idempotent.interceptor.ts',
    'idempotency/src/idempotent.options.ts',
    'idempotency/src/key-errors.ts',
    'jobs/src/dead-letters.ts',
    'jobs/src/jobs-lifecycle.ts',
    'jobs/src/jobs.feature.ts',
    'jobs/src/jobs.ts',
  ]);

  expect([audit.result, packagesIn(audit.files)]).toEqual(['Stock.read', ['audit']]);
  expect([idempotency.result, packagesIn(idempotency.files)]).toEqual([['1', '1'], ['idempotency']]);
  expect([consumers.result, packagesIn(consumers.files)]).toEqual([
    expect.stringContaining('@Consumer on Mail.send: this handles no event'),
    ['consumers'],
  ]);
});

it('under Jest, the ESM build audits synchronously, and makes the records at their first use', async () => {
  const built = await import('../../../dist/esm/module/src/index.js');
  const imports = [built.ResilienceModule.forRoot({ idempotency: { volatile: true } })];
  const app = await (await Test.createTestingModule({ imports }).compile()).init();
  afterTest(() => app.close());

  const { checks } = app.get(built.ResilienceService).audit();
  // This check passes only if the audit has the app's own class of the filter.
  expect(checks.find(({ rule }) => rule === 'filter').status).toBe('passed');
  expect(await app.get(built.IdempotencyRecords).release({ operation: 'Orders.create', key: 'k' })).toBe(
    false,
  );
});
