import { strict as assert } from 'node:assert';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import type { Type } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ResilienceService } from 'nestjs-breakwater';
import { classify } from 'nestjs-breakwater/core';

/** Runs the tutorial's app against an inventory service that fails in several ways. */
export async function exercise(module: Type): Promise<void> {
  const script = [503, 200, 404, 503, 503, 503];
  const inventory = createServer((_request, response) =>
    response.writeHead(script.shift() ?? 500).end('{"available":7}'),
  );
  await once(inventory.listen(0, '127.0.0.1'), 'listening');
  process.env.INVENTORY_URL = `http://127.0.0.1:${(inventory.address() as AddressInfo).port}`;

  const app = await NestFactory.create(module, { logger: false, abortOnError: false });
  await app.listen(0, '127.0.0.1');
  const get = async (): Promise<Response> => fetch(`${await app.getUrl()}/stock/kettle`);
  try {
    assert.equal(await (await get()).text(), '{"available":7}');

    const missing = await get();
    assert.equal(missing.status, 404);
    assert.match(
      await missing.text(),
      new RegExp(`"code":"UNKNOWN_SKU".*"request_id":"${missing.headers.get('x-request-id')}"`),
    );

    assert.equal(await (await get()).text(), '{"available":0}');
    assert.equal(script.length, 0);
    // With no driver installed, nothing is loaded or wrapped.
    const { watchers } = app.get(ResilienceService).audit();
    assert.deepEqual(
      watchers.filter((name) => ['pg', 'mysql2', 'ioredis'].includes(name)),
      [],
    );
    assert.equal(classify(new TypeError('x')).kind, 'programming');
  } finally {
    await app.close();
    inventory.close().closeAllConnections();
  }
}
