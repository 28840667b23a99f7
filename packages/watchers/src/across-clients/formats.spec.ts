// One app, built and loaded in each way, against the built package.
import { execFile } from 'node:child_process';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { resolve } from 'node:path';
import { promisify } from 'node:util';
import { expect, it } from '@jest/globals';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import { describeWithDatabase } from '../../../../libs/test-kit/src/databases.js';
import { startServer } from '../../../../libs/test-kit/src/fixtures.js';
import { startSmtpServer } from '../../../../libs/test-kit/src/mail.js';
import { connect, describeWithRedis, startRedis } from '../../../../libs/test-kit/src/redis.js';

const run = promisify(execFile);
const MAIN = `import { writeFileSync } from 'node:fs';
  import { runApp } from './libs/client-zoo/app.mjs';
  runApp(JSON.parse(process.env.SERVERS)).then((report) => writeFileSync(process.env.REPORT, JSON.stringify(report)));`;

/** Gives Node's arguments. */
async function built(name, ...flags) {
  const building = run('node_modules/.bin/esbuild', [
    '--bundle',
    '--platform=node',
    `--outfile=build/zoo/${name}`,
    ...flags,
  ]);
  building.child.stdin.end(MAIN);
  await building;
  return [resolve(`build/zoo/${name}`)];
}

const REQUIRE =
  "--banner:js=const require = process.getBuiltinModule('module').createRequire(import.meta.url);";
const IN_COMMONJS = ['--format=cjs', '--define:import.meta.url="file:///app.js"'];
const NATIVE = ['bcrypt', 'argon2', 'better-sqlite3', 'better-sqlite3-13', 'pg-native'].map(
  (name) => `--external:${name}`,
);
const FORMATS = {
  ESM: () => built('app.mjs', '--format=esm', REQUIRE, '--packages=external', '--tsconfig-raw={}'),
  CommonJS: () => built('app.cjs', ...IN_COMMONJS, '--packages=external', '--tsconfig-raw={}'),
  'one bundle': () => built('bundle.cjs', ...IN_COMMONJS, ...NATIVE, '--minify', '--tsconfig-raw={}'),
  Vitest: () => [
    resolve('node_modules/vitest/vitest.mjs'),
    'run',
    '--root',
    resolve(),
    '--config',
    resolve('libs/client-zoo/vitest.config.mjs'),
  ],
};

describeWithRedis('an app', () => {
  describeWithDatabase('postgres', (database) => {
    it.each(Object.keys(FORMATS))('in %s repeats no write, and retries what is harmless', async (format) => {
      const [redis, smtp, s3] = [
        await startRedis(),
        await startSmtpServer(),
        (await startServer()).always(503),
      ];
      const servers = {
        postgres: database.port,
        redis: redis.port,
        smtp: smtp.port,
        s3: s3.url,
        dead: await freePort(),
        isBundled: format === 'one bundle',
      };
      const { JEST_WORKER_ID: _, ...inherited } = process.env;
      const env = {
        ...inherited,
        SERVERS: JSON.stringify(servers),
        REPORT: resolve('build/zoo-report.json'),
      };
      // In this repository's own manifest the clients are development dependencies, whose ESM builds are left alone.
      const cwd = 'build/zoo-app';
      mkdirSync(cwd, { recursive: true });
      writeFileSync(`${cwd}/package.json`, '{}');
      await run(process.execPath, await FORMATS[format](), { env, cwd }).finally(smtp.stop);

      const { retried, awaited, notAwaited } = JSON.parse(readFileSync(env.REPORT, 'utf8'));
      const otherThan = (expected, runs) => Object.entries(runs).filter(([, count]) => count !== expected);
      expect([otherThan(3, retried), otherThan(1, awaited), otherThan(1, notAwaited)]).toEqual([[], [], []]);
      expect([await database.marks(), await connect(redis).get('count'), smtp.delivered.length]).toEqual([
        ['pg', 'pg', 'prisma a', 'prisma a', 'prisma b', 'prisma b'],
        '2',
        2,
      ]);
    });
  });
});
