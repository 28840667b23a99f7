import { Controller, Get, Param, type Provider } from '@nestjs/common';
import { type ResilienceModuleOptions, ResilienceService } from 'nestjs-breakwater';
import { startApp, type TestApp } from './nest-app.js';

export interface ProtectedRequests extends TestApp {
  /** Runs the work in the handler of a real request, and settles as it does. */
  inRequest<Result>(work: () => PromiseLike<Result>, route?: 'work' | 'health'): Promise<Result>;
  /** What protection has done so far, such as `'held'`. */
  readonly actions: string[];
}

/** An app with `protectClients`, whose requests run whatever a test gives them. */
export async function startProtectedRequests(
  protectClients: ResilienceModuleOptions['protectClients'] = true,
  providers: Provider[] = [],
): Promise<ProtectedRequests> {
  const works: (() => Promise<void>)[] = [];

  @Controller()
  class WorkController {
    @Get(':index/:route')
    run(@Param('index') index: string): Promise<void> {
      return works[Number(index)]!();
    }
  }

  const resilience = { protectClients };
  const started = await startApp('express', { resilience, controllers: [WorkController], providers });
  const actions: string[] = [];
  started.app
    .get(ResilienceService)
    .events$.subscribe((event) => event.type === 'protection' && actions.push(event.action));
  return {
    ...started,
    actions,
    inRequest: (work, route = 'work') =>
      new Promise((resolve, reject) => {
        const index = works.push(async () => work().then(resolve, reject)) - 1;
        started.get(`/${index}/${route}`).catch(reject);
      }),
  };
}
