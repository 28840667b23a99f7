// Starts an app with every entry that needs an optional peer, on whatever versions are installed.
import 'reflect-metadata';
import assert from 'node:assert';
import { setTimeout as sleep } from 'node:timers/promises';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { ResilienceModule, ResilienceService } from 'nestjs-breakwater';
import { bullJobs } from 'nestjs-breakwater/jobs';
import { OpenTelemetryModule } from 'nestjs-breakwater/opentelemetry';
import { postgresStore } from 'nestjs-breakwater/postgres';
import { PrometheusMetricsModule } from 'nestjs-breakwater/prometheus';
import { redisStore } from 'nestjs-breakwater/redis';
import { addErrorResponses } from 'nestjs-breakwater/swagger';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import client from 'prom-client';
import { startRedis } from './redis.mjs';

const { path, redis, stop } = await startRedis();

class Tools {
  async double(number) {
    return number * 2;
  }
}
const double = Object.getOwnPropertyDescriptor(Tools.prototype, 'double');
// With a key, since our scripts for keys rely on how BullMQ stores a job.
Tool('double', { queue: { key: () => 'all', ordered: true } })(Tools.prototype, 'double', double);
Object.defineProperty(Tools.prototype, 'double', double);

class AppModule {
  name = 'app';
}
Module({
  imports: [
    ResilienceModule.forRoot({
      validation: true,
      protectClients: true,
      store: redisStore(redis, { prefix: 'app' }),
      jobs: bullJobs({ connection: { path }, prefix: 'app' }),
    }),
    ToolsModule.register(),
    PrometheusMetricsModule.register({ registry: client.register }),
    OpenTelemetryModule.register(),
  ],
  providers: [Tools],
})(AppModule);

const app = await NestFactory.create(AppModule, { logger: ['error'] });
await app.listen(0, '127.0.0.1');
const closedPort = 'http://127.0.0.1:2';
const secondTry = ({ attempt }) => (attempt === 1 ? fetch(closedPort) : attempt);
assert.equal(await app.get(ResilienceService).execute({ name: 'one', retry: {} }, secondTry), 2);
const tools = app.get(ToolExecutor);
await tools.submit('double', 1);
const { ticket } = await tools.submit('double', 21);
for (let tries = 0; tries < 500 && (await tools.status(ticket)).state !== 'succeeded'; tries++)
  await sleep(20);
assert.equal((await tools.status(ticket)).result, 42);
assert.equal(app.get(ResilienceService).snapshot().store, 'up');
assert.equal((await (await fetch(`${await app.getUrl()}/none`)).json()).error.code, 'NOT_FOUND');
assert.match(await client.register.metrics(), /policy="one"/);
const document = addErrorResponses(SwaggerModule.createDocument(app, new DocumentBuilder().build()));
assert.ok(document.components.schemas.ErrorEnvelope);
// This loads pg and checks its version. It connects only when an app starts.
assert.equal(postgresStore({ connection: 'postgres://127.0.0.1:2/app', prefix: 'app' }).name, 'PostgreSQL');
await app.close();
stop();
