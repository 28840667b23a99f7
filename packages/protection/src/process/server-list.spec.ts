import { expect, it } from '@jest/globals';
import { mostCautious } from '../rules/settings.js';
import { ServerList } from './server-list.js';

const targetAt = (address) => ({ kind: 'postgres', address });

function setUp() {
  const host = {
    settings: mostCautious([]),
    isClosing: false,
    isInUse: true,
    outsideCallers: (work) => work(),
    isExcepted: (address) => address === 'excepted:1',
  };
  return { host, servers: new ServerList(host) };
}

it('gives all connections to an address one server, and local sockets one each', () => {
  const { servers } = setUp();
  const local = (socketPath) => servers.of({ ...targetAt('local'), socketPath });
  expect(servers.of(targetAt('db:1'))).toBe(servers.of(targetAt('db:1')));
  expect(local('/a')).not.toBe(local('/b'));
  expect(servers.of(targetAt('excepted:1'))).toBeUndefined();
});

it('keeps a busy server while thousands of others come and go', () => {
  const { servers } = setUp();
  const [busy, idle] = [targetAt('busy:1'), targetAt('idle:1')];
  const before = [servers.of(busy), servers.of(idle)];
  for (let port = 0; port < 3_000; port++) {
    servers.of(targetAt(`other:${port}`));
    servers.of(busy);
  }
  expect(servers.byKey.size).toBe(1_000);
  expect(servers.of(busy)).toBe(before[0]);
  expect(servers.of(idle)).not.toBe(before[1]);
});

it('leaves a connection alone once the last app has closed', () => {
  const { host, servers } = setUp();
  const target = targetAt('db:1');
  expect(servers.of(target)).toBeDefined();
  host.isInUse = false;
  servers.byKey.clear();
  expect(servers.of(target)).toBeUndefined();
});
