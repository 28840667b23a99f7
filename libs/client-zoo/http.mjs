import { once } from 'node:events';
import { request } from 'node:http';
import { connect, createServer } from 'node:http2';
import { createServer as createHttpServer } from 'node:http';
import { text } from 'node:stream/consumers';
import { gzipSync } from 'node:zlib';
import axios from 'axios';
import got from 'got';
import ky from 'ky';
import { UpstreamException } from 'nestjs-breakwater';
import { createFetch } from 'nestjs-breakwater/http';
import superagent from 'superagent';
import undici from 'undici';
import { grpcClient, startGrpcServer } from '../test-kit/src/grpc.js';

const GZIPPED = gzipSync(JSON.stringify(Array.from({ length: 5_000 }, (_, index) => index ** 3)));

/** Takes a write at any path. A GET is reset at /reset, and gets a gzipped 503 at /busy. */
function handlerFor(received) {
  return async (incoming, response) => {
    if (incoming.url === '/reset') return incoming.socket.resetAndDestroy();
    if (incoming.url === '/busy') return response.writeHead(503, { 'content-encoding': 'gzip' }).end(GZIPPED);
    const body = await text(incoming).catch(() => '');
    if (incoming.method !== 'GET') received.push(body || incoming.url.slice(1));
    response.end('ok');
  };
}

async function orThrow(response) {
  await response.text();
  if (!response.ok) throw UpstreamException.fromResponse(response);
}

async function undiciRequest(url, options) {
  const { statusCode, body } = await undici.request(url, options);
  await body.text();
  if (statusCode >= 400) throw Object.assign(new Error('Bad status'), { statusCode });
}

const SENDERS = {
  fetch: (url, method, body) => fetch(url, { method, body }).then(orThrow),
  createFetch: (url, method, body) => createFetch()(url, { method, body }).then(orThrow),
  axios: (url, method, data) => axios({ url, method, data, proxy: false }),
  got: (url, method, body) => got(url, { method, body, retry: { limit: 0 } }),
  ky: (url, method, body) => ky(url, { method, body, retry: 0 }).text(),
  superagent: async (url, method, body) => superagent(method, url).send(body),
  async 'node:http'(url, method, body) {
    const [response] = await once(request(url, { method }).end(body), 'response');
    await text(response);
    if (response.statusCode >= 400) throw Object.assign(new Error('Bad status'), { response });
  },
  'undici.request': (url, method, body) => undiciRequest(url, { method, body }),
};

export const httpClients = {
  names: [
    ...Object.keys(SENDERS),
    'fetch PUT',
    'fetch DELETE',
    'a busy undici Agent',
    'node:http2',
    'grpc-js',
  ],
  async start(atEnd, { deadPort }) {
    const received = [];
    const listen = async (server) => {
      await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4_096 }), 'listening');
      atEnd(() => [server.close(), server.closeAllConnections?.()]);
      return `http://127.0.0.1:${server.address().port}`;
    };
    const [url, http2Url] = [
      await listen(createHttpServer(handlerFor(received))),
      await listen(createServer(handlerFor(received))),
    ];
    const dead = `http://127.0.0.1:${deadPort}`;
    let reads = 0;
    const over = (send) => ({
      write: (id) => send(url, 'POST', id),
      arrived: () => received,
      refused: () => send(dead, 'POST', 'never'),
      failedRead: () => send(`${url}/${reads++ % 2 ? 'reset' : 'busy'}`, 'GET'),
    });

    const [dispatcher, session] = [new undici.Agent({ connections: 2 }), connect(http2Url)];
    const grpcServer = await startGrpcServer();
    const [grpcUp, grpcDown] = [grpcClient(grpcServer.port), grpcClient(deadPort)];
    atEnd(() => [session.destroy(), grpcUp.close(), grpcDown.close(), grpcServer.stop()]);
    atEnd(() => dispatcher.destroy());
    const overHttp2 = async (on, headers, body) => {
      const stream = on.request(headers).end(body);
      const [{ ':status': status }] = await once(stream, 'response');
      await text(stream);
      if (status >= 400) throw Object.assign(new Error('Bad status'), { status });
    };

    return {
      ...Object.fromEntries(Object.entries(SENDERS).map(([name, send]) => [name, over(send)])),
      'fetch PUT': { write: (id) => SENDERS.fetch(url, 'PUT', id), arrived: () => received },
      'fetch DELETE': { write: (id) => SENDERS.fetch(`${url}/${id}`, 'DELETE'), arrived: () => received },
      'a busy undici Agent': over((target, method, body) =>
        undiciRequest(target, { method, body, dispatcher }),
      ),
      'node:http2': {
        write: (id) => overHttp2(session, { ':method': 'POST' }, id),
        arrived: () => received,
        refused: () =>
          overHttp2(
            connect(dead).on('error', () => undefined),
            { ':method': 'POST' },
          ),
        failedRead: () => overHttp2(session, { ':path': '/busy' }),
      },
      'grpc-js': { write: grpcUp.call, arrived: () => grpcServer.received, refused: grpcDown.call },
    };
  },
};
