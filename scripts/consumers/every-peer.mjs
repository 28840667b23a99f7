// Starts an app with every entry that needs an optional peer, on whatever versions are installed.
import 'reflect-metadata';
import assert from 'node:assert';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { DocumentBuilder, SwaggerModule } from '@nestjs/swagger';
import { ResilienceModule, ResilienceService } from 'nestjs-breakwater';
import 'nestjs-breakwater/jobs';
import { OpenTelemetryModule } from 'nestjs-breakwater/opentelemetry';
import { PrometheusMetricsModule } from 'nestjs-breakwater/prometheus';
import 'nestjs-breakwater/redis';
import { addErrorResponses } from 'nestjs-breakwater/swagger';
import client from 'prom-client';

class AppModule {
  name = 'app';
}
Module({
  imports: [
    ResilienceModule.forRoot({ validation: true }),
    PrometheusMetricsModule.register({ registry: client.register }),
    OpenTelemetryModule.register(),
  ],
})(AppModule);

const app = await NestFactory.create(AppModule, { logger: ['error'] });
await app.listen(0, '127.0.0.1');
assert.equal(await app.get(ResilienceService).execute({ name: 'one', retry: {} }, async () => 1), 1);
assert.equal((await (await fetch(`${await app.getUrl()}/none`)).json()).error.code, 'NOT_FOUND');
assert.match(await client.register.metrics(), /policy="one"/);
const document = addErrorResponses(SwaggerModule.createDocument(app, new DocumentBuilder().build()));
assert.ok(document.components.schemas.ErrorEnvelope);
await app.close();
