// What is sent on a connection that no watcher knows, and what a body that nobody reads explains.
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { appendFile } from 'node:fs/promises';
import { createSocket } from 'node:dgram';
import { createServer as createHttpServer, get, request } from 'node:http';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { beforeAll, describe, expect, it } from '@jest/globals';
import { Controller, Get, Res } from '@nestjs/common';
import axios from 'axios';
import { WebSocket, WebSocketServer } from 'ws';
import { freePort } from '../../../../libs/servers/src/free-port.js';
import { afterTest, failureOf, quiet, until } from '../../../../libs/test-kit/src/fixtures.js';
import { startApp } from '../../../../libs/test-kit/src/nest-app.js';
import { createPolicy, Retry } from '../../../module/src/index.js';

let refusedGet;
beforeAll(async () => {
  const port = await freePort();
  refusedGet = () => fetch(`http://127.0.0.1:${port}`);
});

async function runsOf(step) {
  let runs = 0;
  const policy = createPolicy({ retry: { delay: 1 }, logger: quiet });
  await failureOf(policy.execute(async () => (runs++, await step(), refusedGet())));
  return runs;
}

async function listening(server) {
  const sockets = new Set();
  await once(
    server
      .on('connection', (socket) => sockets.add(socket.on('error', () => undefined)))
      .listen(0, '127.0.0.1'),
    'listening',
  );
  afterTest(() => [server.close(), sockets.forEach((socket) => socket.destroy())]);
  return server.address().port;
}

async function connected(onData) {
  const socket = connect(
    await listening(createServer((peer) => peer.on('data', () => onData(peer)))),
    '127.0.0.1',
  );
  afterTest(() => socket.destroy());
  await once(socket.resume(), 'connect');
  return socket;
}

describe('a send that is not awaited', () => {
  it('does not count on standard output, UDP, or a log sink that never answers', async () => {
    const [sink, udp, port] = [await connected(() => undefined), createSocket('udp4'), await freePort()];
    afterTest(() => udp.close());
    const log = () => {
      process.stdout.write('');
      udp.send('count:1|c', port, '127.0.0.1');
      sink.write('line\n');
    };
    expect([await runsOf(log), await runsOf(log)]).toEqual([3, 3]);
  });

  it('counts on a connection whose first answer is slow, and on one that the method opened', async () => {
    const slow = await connected((peer) => setTimeout(() => peer.write('ok'), 200));
    const port = await listening(createServer((peer) => peer.resume()));
    expect([
      await runsOf(() => void slow.write('pay')),
      await runsOf(
        () =>
          void connect(port, '127.0.0.1')
            .on('error', () => undefined)
            .write('pay'),
      ),
    ]).toEqual([1, 1]);
  });

  it('counts on a WebSocket, from either end', async () => {
    const server = createHttpServer();
    const accepted = once(new WebSocketServer({ server }), 'connection');
    const client = new WebSocket(`ws://127.0.0.1:${await listening(server)}`);
    const [[peer]] = await Promise.all([accepted, once(client, 'open')]);
    expect([await runsOf(() => client.send('pay')), await runsOf(() => peer.send('paid'))]).toEqual([1, 1]);
  });

  it('counts on an upload that was opened earlier', async () => {
    const port = await listening(createHttpServer((incoming) => incoming.resume()));
    await runsOf(() => undefined);
    const upload = request({ host: '127.0.0.1', port, method: 'POST' }).on('error', () => undefined);
    await once(upload, 'socket');
    expect(await runsOf(() => void upload.write('row'))).toBe(1);
  });

  it("to the method's own client is a write to its response, and not an unwatched send", async () => {
    let runs = 0;
    @Controller()
    class Routes {
      @Get() route(@Res() response) {
        return this.stream(() => response.write('.')).catch(() => void response.end());
      }
      @Retry({ delay: 1 }) async stream(write) {
        runs += 1;
        write();
        await refusedGet();
      }
    }
    const { get: send, logs } = await startApp('express', { controllers: [Routes] });
    expect([(await send('/')).text, runs]).toEqual(['.', 1]);
    expect(logs.warnings).toEqual([expect.stringContaining('it had written to its response')]);
  });
});

describe('a file write is made once', () => {
  const GZIPPED = gzipSync(JSON.stringify(Array.from({ length: 100_000 }, (_, index) => index ** 3)));
  const answer = ({ url }, response) =>
    url === '/endless'
      ? response.write('begun')
      : response.writeHead(200, { 'content-encoding': 'gzip' }).end(GZIPPED);

  it.each([
    ['a gzipped GET by fetch', (url) => fetch(url).then((response) => response.json())],
    ['a gzipped GET by axios', (url) => axios.get(url, { proxy: false })],
    ['a gzipped GET that is left unread', (url) => fetch(url)],
    ['an endless body that fetch leaves unread', (url) => fetch(`${url}/endless`).then(({ body }) => body)],
    ['an endless body that node:http leaves unread', (url) => once(get(`${url}/endless`), 'response')],
    ['one chunk of an endless body', async (url) => (await fetch(`${url}/endless`)).body.getReader().read()],
  ])('after %s, which alone is repeated', async (_, read) => {
    const url = `http://127.0.0.1:${await listening(createHttpServer(answer))}`;
    const directory = mkdtempSync(join(tmpdir(), 'breakwater-file-'));
    afterTest(() => rmSync(directory, { recursive: true }));
    const file = join(directory, 'marks');
    expect([
      await runsOf(() => read(url)),
      await runsOf(() => read(url).then(() => appendFile(file, '.'))),
    ]).toEqual([3, 1]);
    await until(() => readFileSync(file, 'utf8') === '.');
  });
});
