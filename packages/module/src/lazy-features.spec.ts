// The built package loads a feature's code only when an app needs it.
import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { afterTest } from '../../../libs/test-kit/src/fixtures.js';

/** The features' source files in these built files, as `package/file`, by their source maps. */
function featureSourcesIn(urls: string[]): string[] {
  const sources = urls
    .map((url) => (url.startsWith('file:') ? fileURLToPath(url) : url))
    .map((path) => path.replace(/(breakwater-\w+)\.cjs$/, '$1.js').concat('.map'))
    .filter((path) => existsSync(path))
    .flatMap((path) => JSON.parse(readFileSync(path, 'utf8')).sources);
  const feature =
    /packages\/(idempotency|consumers|audit|jobs|durable|bullmq|tools|protection|incidents)\/.*\/(.*)/;
  return sources.flatMap((path) => feature.exec(path)?.slice(1).join('/') ?? []).toSorted();
}

const packagesIn = (urls: string[]) => [...new Set(featureSourcesIn(urls).map((path) => path.split('/')[0]))];

it.each(['import', 'require'])('by %s, each feature is loaded at its first use', (format) => {
  const script = 'packages/module/src/fixtures/loaded-files.mjs';
  const { plain, failing, audit, idempotency, consumers, unprotected, protection } = JSON.parse(
    execFileSync(process.execPath, ['--no-warnings', script, format], { encoding: 'utf8' }),
  );

  expect(plain.result).toBe('NOT_FOUND');
  // Only what declares a feature: its plug, its decorator, its options and what can be injected.
  expect(featureSourcesIn(plain.files)).toEqual([
    'audit/audit.feature.ts',
    'audit/metrics-exporter.ts',
    'consumers/consumer.decorator.ts',
    'consumers/consumer.interceptor.ts',
    'consumers/consumers.feature.ts',
    'consumers/declaration.ts',
    'idempotency/declaration.ts',
    'idempotency/idempotency-records.ts',
    'idempotency/idempotency.feature.ts',
    'idempotency/idempotent.decorator.ts',
    'idempotency/idempotent.interceptor.ts',
    'idempotency/idempotent.options.ts',
    'idempotency/key-errors.ts',
    'incidents/incidents.feature.ts',
    'jobs/dead-letters.ts',
    'jobs/jobs-lifecycle.ts',
    'jobs/jobs.feature.ts',
    'jobs/jobs.ts',
    'protection/protection.feature.ts',
    'protection/protection.options.ts',
  ]);

  expect([failing.result, packagesIn(failing.files)]).toEqual(['none', ['incidents']]);
  expect([audit.result, packagesIn(audit.files)]).toEqual(['Stock.read', ['audit']]);
  expect([idempotency.result, packagesIn(idempotency.files)]).toEqual([['1', '1'], ['idempotency']]);
  expect([consumers.result, packagesIn(consumers.files)]).toEqual([
    expect.stringContaining('@Consumer on Mail.send: this handles no event'),
    ['consumers'],
  ]);
  expect([unprotected.result, packagesIn(unprotected.files)]).toEqual(['none', []]);
  expect([protection.result, packagesIn(protection.files)]).toEqual(['none', ['protection']]);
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
