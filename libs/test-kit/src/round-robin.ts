import { once } from 'node:events';
import { createServer, request as forward } from 'node:http';
import type { AddressInfo } from 'node:net';
import { afterTest } from './fixtures.js';

/** A load balancer that gives each request to the next server, and passes over one that refuses. Gives its URL. */
export async function startRoundRobin(urls: readonly string[]): Promise<string> {
  let turn = 0;
  const server = createServer((request, response) => {
    const { method, headers, url } = request;
    const tryNext = (triesLeft: number): void => {
      forward(`${urls[turn++ % urls.length]}${url}`, { method, headers, agent: false }, (answer) =>
        answer.pipe(response.writeHead(answer.statusCode!, answer.headers)),
      )
        .on('error', () => (triesLeft > 0 ? tryNext(triesLeft - 1) : response.writeHead(502).end()))
        .end();
    };
    tryNext(urls.length);
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
