// Each library is set up as the first example of its README has it. None has a fallback, which would hide failures.
import { applyDecorators, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { circuitBreaker, ConsecutiveBreaker, ExponentialBackoff, handleAll, retry, wrap } from 'cockatiel';
import { Bulkhead, CircuitBreaker, currentCall, ResilienceModule, Retry, Timeout } from 'nestjs-breakwater';
import Opossum from 'opossum';

export type Method = 'GET' | 'POST';
export type Send = (method: Method, id: number, signal?: AbortSignal) => Promise<unknown>;

function withCockatiel(send: Send): Send {
  const policy = wrap(
    retry(handleAll, { maxAttempts: 3, backoff: new ExponentialBackoff() }),
    circuitBreaker(handleAll, { halfOpenAfter: 10_000, breaker: new ConsecutiveBreaker(5) }),
  );
  return (method, id) => policy.execute(() => send(method, id));
}

function withOpossum(send: Send): Send {
  const breaker = new Opossum(send, { timeout: 3_000, errorThresholdPercentage: 50, resetTimeout: 30_000 });
  return (method, id) => breaker.fire(method, id);
}

async function withBreakwater(send: Send, more: MethodDecorator[]): Promise<Send> {
  const name = 'dependency';

  @Injectable()
  class Client {
    @Retry({ idempotent: true })
    @CircuitBreaker({ name })
    @applyDecorators(...more)
    read(id: number): Promise<unknown> {
      return send('GET', id, currentCall().signal);
    }

    @Retry()
    @CircuitBreaker({ name })
    @applyDecorators(...more)
    charge(id: number): Promise<unknown> {
      return send('POST', id, currentCall().signal);
    }
  }

  @Module({ imports: [ResilienceModule.forRoot()], providers: [Client] })
  class App {}

  const client = (await NestFactory.createApplicationContext(App, { logger: false })).get(Client);
  return (method, id) => (method === 'GET' ? client.read(id) : client.charge(id));
}

export const SUBJECTS: Readonly<Record<string, (send: Send) => Send | Promise<Send>>> = {
  none: (send) => send,
  cockatiel: withCockatiel,
  opossum: withOpossum,
  breakwater: (send) => withBreakwater(send, []),
  'with a timeout': (send) => withBreakwater(send, [Timeout('2s') as MethodDecorator]),
  'and a bulkhead': (send) =>
    withBreakwater(send, [
      Timeout('2s'),
      Bulkhead({ name: 'dependency', maxConcurrent: 30 }),
    ] as MethodDecorator[]),
};
