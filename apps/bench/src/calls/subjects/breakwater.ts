import { applyDecorators, Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  Bulkhead,
  CircuitBreaker,
  currentCall,
  Fallback,
  ResilienceModule,
  ResilienceService,
  Retry,
  Timeout,
} from 'nestjs-breakwater';
import { FALLBACK_VALUE, type Scenario, type Subject, work } from '../scenarios.js';

export async function create({ policies, inFlight, readsSignal, isOpen }: Scenario): Promise<Subject> {
  const decorators = {
    fallback: Fallback({ value: FALLBACK_VALUE }),
    retry: Retry(),
    breaker: CircuitBreaker({ name: 'dependency' }),
    bulkhead: Bulkhead(inFlight ? { maxConcurrent: inFlight } : {}),
    timeout: Timeout('10s'),
  };

  @Injectable()
  class Client {
    @applyDecorators(...policies.map((policy) => decorators[policy] as MethodDecorator))
    call(input: number): Promise<number> {
      return work(input, readsSignal ? currentCall().signal : undefined);
    }
  }

  @Module({ imports: [ResilienceModule.forRoot()], providers: [Client] })
  class App {}

  const app = await NestFactory.createApplicationContext(App, { logger: false });
  if (isOpen) app.get(ResilienceService).breaker('dependency').forceOpen();
  const client = app.get(Client);
  return (input) => client.call(input);
}
