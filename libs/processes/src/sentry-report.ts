// A retried method reports to Sentry, which is set up with its defaults and changes the whole process.
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import * as Sentry from '@sentry/node';
import { createPolicy } from 'nestjs-breakwater/core';

const arrived: string[] = [];
const server = createServer((request, response) => {
  let body = '';
  request.on('data', (chunk) => (body += String(chunk)));
  request.on('end', () => {
    arrived.push(`${request.method} ${request.url} ${body}`);
    response.writeHead(request.url === '/stock' ? 503 : 200).end();
  });
});
await once(server.listen(0, '127.0.0.1'), 'listening');
const address = `127.0.0.1:${(server.address() as AddressInfo).port}`;
Sentry.init({ dsn: `http://key@${address}/1` });

const count = (text: string): number => arrived.filter((each) => each.includes(text)).length;

/** Fails at a GET, after `step`. */
async function tryWith(name: string, step: () => unknown): Promise<[string, object]> {
  let runs = 0;
  await createPolicy({ retry: {} })
    .execute(async () => {
      runs += 1;
      Sentry.captureException(new Error([name, 'in run', runs].join(' ')));
      await step();
      const { status } = await fetch(`http://${address}/stock`);
      throw Object.assign(new Error('No stock figure'), { status });
    })
    .catch(() => undefined);
  await Sentry.flush();
  return [name, { runs, reports: count(`"value":"${name} in run`) }];
}

const results = Object.fromEntries([
  await tryWith('alone', () => undefined),
  await tryWith('flushed', () => Sentry.flush()),
  await tryWith('posted', () => fetch(`http://${address}/orders`, { method: 'POST' })),
]);
process.send?.({ ...results, orders: count('POST /orders ') }, () => process.exit());
