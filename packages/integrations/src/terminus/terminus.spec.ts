import { readFileSync } from 'node:fs';
import { expect, it } from '@jest/globals';
import { Controller, Get, Query } from '@nestjs/common';
import { HealthCheckService, TerminusModule } from '@nestjs/terminus';
import { CircuitHealthIndicator } from 'nestjs-breakwater/terminus';
import { forceCircuit } from 'nestjs-breakwater/testing';
import { startApp } from '../../../../libs/test-kit/src/nest-app.js';

const { version } = JSON.parse(readFileSync('node_modules/@nestjs/terminus/package.json', 'utf8'));

@Controller()
class Health {
  constructor(
    readonly health: HealthCheckService,
    readonly circuits: CircuitHealthIndicator,
  ) {}
  @Get() check(@Query('strict') strict) {
    return this.health.check([() => this.circuits.check('payments', { failWhenOpen: Boolean(strict) })]);
  }
}

it('shows an open circuit, and fails the check only when asked to', async () => {
  const { app, get } = await startApp('express', {
    imports: [TerminusModule.forRoot({ logger: false })],
    controllers: [Health],
    providers: [CircuitHealthIndicator],
    resilience: { policies: { payments: { circuitBreaker: {} } } },
  });
  const check = async (path) => get(path).then(({ status, body }) => [status, body.details.payments]);
  expect(await check('/?strict=1')).toEqual([200, { status: 'up', circuit: 'closed' }]);
  forceCircuit(app, 'payments', 'open');
  expect(await check('/')).toEqual([
    200,
    { status: Number.parseInt(version) >= 12 ? 'degraded' : 'up', circuit: 'open' },
  ]);
  expect(await check('/?strict=1')).toEqual([503, { status: 'down', circuit: 'open' }]);
});
