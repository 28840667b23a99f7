// Two copies of the library in one real process: a policy of one copy around a policy of the other.
import { execFile } from 'node:child_process';
import { readFileSync, writeFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { buildSync } from 'esbuild';

const DIRECTORY = 'build/two-copies';
const REQUIRE = "const require = process.getBuiltinModule('module').createRequire(import.meta.url);";

const PROGRAM = `
  import { once } from 'node:events';
  import { createServer } from 'node:http';
  import * as outer from './library.mjs';
  const { default: inner } = await import(process.argv[2]);

  const hits = {};
  const server = createServer((request, response) => {
    hits[request.url] = (hits[request.url] ?? 0) + 1;
    response.writeHead(request.url === '/flaky' && hits[request.url] === 1 ? 503 : 200).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const send = async (path, method) => {
    const response = await fetch('http://127.0.0.1:' + server.address().port + path, { method });
    if (!response.ok) throw inner.UpstreamException.fromResponse(response, { method });
  };

  const logger = { warn() {} };
  const around = outer.createPolicy({ logger, retry: { delay: 1 } });
  const within = inner.createPolicy({ logger, timeout: '30s' });
  await around.execute(() => within.execute(() => send('/flaky', 'GET')));
  const error = await around
    .execute(async () => {
      await within.execute(() => send('/charge', 'POST'));
      throw new inner.InfrastructureException('DOWN', 'Down', { delivery: 'not-sent' });
    })
    .catch((error) => error);
  const sharesContext = await around.execute(async () => inner.currentCall().signal === outer.currentCall().signal);
  console.log(JSON.stringify({ hits, sharesContext, isOurClass: error instanceof outer.SystemException }));
  process.exit();`;

beforeAll(() => {
  const options = {
    entryPoints: ['packages/standalone/src/index.ts'],
    bundle: true,
    platform: 'node',
  } as const;
  buildSync({ ...options, format: 'esm', outfile: `${DIRECTORY}/library.mjs`, banner: { js: REQUIRE } });
  buildSync({ ...options, format: 'cjs', outfile: `${DIRECTORY}/library.cjs`, logLevel: 'error' });
  const library = readFileSync(`${DIRECTORY}/library.cjs`, 'utf8');
  writeFileSync(`${DIRECTORY}/later.cjs`, library.replace(/SHARED_VERSION = \d+/, '$&000'));
  writeFileSync(`${DIRECTORY}/program.mjs`, PROGRAM);
});

it.each([
  ['the ESM and CommonJS builds share one context', './library.cjs', true],
  ['two versions keep their state apart', './later.cjs', false],
])('%s, retry a read, repeat no write, and share exception classes', async (_title, file, sharesContext) => {
  const { stdout } = await promisify(execFile)(process.execPath, [`${DIRECTORY}/program.mjs`, file]);
  expect(JSON.parse(stdout)).toEqual({
    hits: { '/flaky': 2, '/charge': 1 },
    sharesContext,
    isOurClass: true,
  });
});
