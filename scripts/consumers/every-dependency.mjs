// Uses each runtime dependency through the package's public names, on whatever versions are installed.
import 'reflect-metadata';
import assert from 'node:assert';
import { Controller, Get, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { BusinessException, RateLimit, ResilienceModule, ResilienceService } from 'nestjs-breakwater';
import { createPolicy } from 'nestjs-breakwater/core';
import { startRedis } from './redis.mjs';

class Routes {
  refuse() {
    const details = { id: 1n };
    throw new BusinessException('NO', 'No', { details: Object.assign(details, { self: details }) });
  }
}
const refuse = Object.getOwnPropertyDescriptor(Routes.prototype, 'refuse');
Reflect.decorate([Get(), RateLimit({ limit: 1, per: '1h', by: 'ip' })], Routes.prototype, 'refuse', refuse);
Object.defineProperty(Routes.prototype, 'refuse', refuse);
Controller()(Routes);

class AppModule {
  name = 'app';
}
Module({ imports: [ResilienceModule.forRoot()], controllers: [Routes] })(AppModule);

const { redis, stop } = await startRedis();
const app = await NestFactory.create(AppModule, { logger: ['error'] });
app.set('trust proxy', true);
await app.listen(0, '127.0.0.1');
const resilience = app.get(ResilienceService);
const callFrom = async (address) => fetch(await app.getUrl(), { headers: { 'x-forwarded-for': address } });

// safe-stable-stringify writes details that JSON cannot.
const { error } = await (await callFrom('2001:db8:0:1::1')).json();
assert.equal(error.details.id, '1');
assert.match(error.details.self, /^\[Circular/);

// ipaddr.js tells which addresses are in one network.
assert.equal((await callFrom('2001:DB8:0:1:0:0:0:2')).status, 429);
assert.notEqual((await callFrom('2001:db8:0:2::1')).status, 429);

// fastest-levenshtein finds the option that was meant.
assert.throws(() => createPolicy({ retry: { maxAtempts: 2 } }), /use maxAttempts/);

// opossum mirrors a circuit.
await resilience.execute({ name: 'mirrored', circuitBreaker: {} }, () => 1);
assert.equal(resilience.breaker('mirrored').opossum.stats.successes, 1);

// lru-cache keeps a stale result, and fast-copy keeps it apart from what its first caller does to it.
const stale = createPolicy({ fallback: { stale: { key: () => 'one' } } });
const first = await stale.execute(() => ({
  bytes: Buffer.from('ab'),
  view: new DataView(new ArrayBuffer(4), 1, 2),
}));
first.bytes.fill(0);
const { bytes, view } = await stale.execute(() => fetch('http://127.0.0.1:2'));
assert.deepEqual([bytes.toString(), view.byteLength], ['ab', 2]);

// @ioredis/commands tells a read, which may be repeated, from a write.
async function attemptsAfter(command) {
  let attempts = 0;
  const work = async () => {
    attempts += 1;
    await redis[command]('count');
    await fetch('http://127.0.0.1:2');
  };
  await assert.rejects(resilience.execute({ name: command, retry: { maxAttempts: 2 } }, work));
  return attempts;
}
assert.deepEqual([await attemptsAfter('get'), await attemptsAfter('incr')], [2, 1]);

await app.close();
stop();
