import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, it, jest } from '@jest/globals';
import { advance, afterTest, refused, useFakeClock } from '../../../../libs/test-kit/src/fixtures.js';
import { outsideCall } from '../../../core/src/context/detached.js';
import { ProcessProtection } from './process-protection.js';

useFakeClock();

const NEXT = { retry: () => undefined, fail: () => undefined };
const targetAt = (address, socketPath) => ({ kind: 'postgres', address, socketPath });

function start(adapters = []) {
  const protection = new ProcessProtection(adapters);
  const runtime = { events: { emit: () => undefined }, stateOf: () => ({}) };
  const app = { runtime, settings: {}, isClosing: false };
  protection.add(app);
  afterTest(() => protection.delete(app));
  const isHeld = (target) => protection.begin(target).hold(refused(), NEXT) !== undefined;
  return { protection, app, isHeld };
}

it.each([
  ['1.9.0', ['client'], []],
  ['2.0.0', [], ['client']],
  ['0.4.0', [], ['client']],
])('a client in version %s is patched only if its adapter knows that', (version, clients, unsupported) => {
  const home = mkdtempSync(join(tmpdir(), 'breakwater-'));
  afterTest(() => rmSync(home, { recursive: true }));
  const root = join(home, 'node_modules', `client-${version}`);
  mkdirSync(root, { recursive: true });
  writeFileSync(join(root, 'package.json'), JSON.stringify({ name: `client-${version}`, version }));
  writeFileSync(join(root, 'index.js'), 'exports.query = () => "original";');
  const client = createRequire(import.meta.url)(root);
  const watch = (exports, tools) => tools.wrap(exports, 'query', () => 'patched');
  const files = [{ package: `client-${version}`, majors: [1, 1], path: /^index\.js$/, watch }];

  const { protection } = start([() => ({ name: 'client', files })]);
  expect([protection.clients, [...protection.unsupported]]).toEqual([clients, unsupported]);
  expect(client.query()).toBe(clients.length > 0 ? 'patched' : 'original');
});

it("leaves the library's own calls alone", () => {
  const { protection } = start();
  expect(outsideCall(() => protection.begin(targetAt('db:1')))).toBeUndefined();
  expect(outsideCall(() => protection.begin(targetAt('db:1')), "the app's")).toBeDefined();
});

it('remembers the 1,000 addresses that were used last', () => {
  const { protection, isHeld } = start();
  for (let port = 0; port <= 1_000; port++) protection.noteAnswer(targetAt(`db:${port}`));
  expect([isHeld(targetAt('db:1')), isHeld(targetAt('db:0'))]).toEqual([true, false]);
});

it('keeps a busy server, and the calls held for it, while 2,000 other addresses come and go', async () => {
  const { protection, isHeld } = start();
  const [busy, idle, fail] = [targetAt('busy:1'), targetAt('idle:1'), jest.fn()];
  for (const target of [busy, idle]) protection.noteAnswer(target);
  protection.begin(busy).hold(refused(), { ...NEXT, fail });
  for (let port = 0; port < 2_000; port++) {
    protection.noteAnswer(targetAt(`db:${port}`));
    if (port % 100 === 0) protection.begin(busy);
  }
  await advance(0);
  expect([fail.mock.calls.length, isHeld(busy), isHeld(idle)]).toEqual([0, true, false]);
});

it('tells local sockets apart', () => {
  const { protection, isHeld } = start();
  protection.noteAnswer(targetAt('a local socket', '/run/a'));
  expect(['/run/a', '/run/b'].map((path) => isHeld(targetAt('a local socket', path)))).toEqual([true, false]);
});

it('fails its held calls when its last app is gone, leaves no timer, and protects nothing more', async () => {
  const { protection, app } = start();
  const [target, fail] = [targetAt('db:1'), jest.fn()];
  protection.noteAnswer(target);
  protection.begin(target).hold(refused(), { ...NEXT, fail });
  protection.delete(app);
  await advance(0);
  expect([fail.mock.calls.length, jest.getTimerCount(), protection.begin(target)]).toEqual([1, 0, undefined]);
});
