// One rehearsal of the built package, for the test runners other than Jest.
import assert from 'node:assert/strict';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { Controller, Post } from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Test } from '@nestjs/testing';
import { ResilienceModule } from 'nestjs-breakwater';
import { rehearse } from 'nestjs-breakwater/testing';
import request from 'supertest';

export const ADAPTERS = [ExpressAdapter, FastifyAdapter];

export async function expectACrashToBeFound(Adapter) {
  const mail = createServer((_request, response) => response.end()).listen(0, '127.0.0.1');
  await once(mail, 'listening');
  class Orders {
    create() {
      void fetch(`http://127.0.0.1:${mail.address().port}/mails`, { method: 'POST' });
    }
  }
  Post()(Orders.prototype, 'create', Object.getOwnPropertyDescriptor(Orders.prototype, 'create'));
  Controller()(Orders);
  const module = await Test.createTestingModule({
    imports: [ResilienceModule.forRoot()],
    controllers: [Orders],
  }).compile();
  const app = await module.createNestApplication(new Adapter()).init();
  await app.getHttpAdapter().getInstance().ready?.();
  try {
    const { findings } = await rehearse(app, () => request(app.getHttpServer()).post('/'));
    assert.deepEqual(
      findings.map(({ rule, occurrences }) => `${rule}: ${occurrences.map(({ fault }) => fault).join(', ')}`),
      ['crashes: down, answer lost'],
    );
  } finally {
    await app.close();
    mail.close().closeAllConnections();
  }
}
