import { createPolicy } from 'nestjs-breakwater/core';
import { createFetch } from 'nestjs-breakwater/http';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

const server = createServer((request, response) => void request.resume().on('end', () => response.end()));
await once(server.listen(0, '127.0.0.1'), 'listening');
const send = createFetch({
  baseUrl: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
  idempotencyKey: true,
});

async function heldBytes(): Promise<number> {
  for (let round = 0; round < 3; round++) await sleep(20).then(() => gc!());
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

const before = await heldBytes();
const during = await createPolicy({ retry: {}, idempotent: true }).execute(async () => {
  for (let count = 0; count < 300; count++)
    await (await send('/', { method: 'POST', body: Buffer.alloc(1_000_000, `${count} `) })).text();
  return heldBytes();
});
process.send?.(during - before);
server.close().closeAllConnections();
