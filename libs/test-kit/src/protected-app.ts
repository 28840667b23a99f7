import { All, Controller, type ModuleMetadata } from '@nestjs/common';
import { type ResilienceEvent, type ResilienceModuleOptions, ResilienceService } from 'nestjs-breakwater';
import { type AdapterName, type Answer, startApp, type TestApp } from './nest-app.js';

export interface ProtectedApp extends TestApp {
  readonly events: ResilienceEvent[];
  /** The actions of the `protection` events so far. */
  actions(): string[];
  /** Runs the work as the handler of a request. */
  serve(work: () => unknown, path?: string, init?: RequestInit): Promise<Answer>;
}

/** An app with `protectClients`, whose every route runs what the test gives it. */
export async function startProtectedApp(
  resilience: ResilienceModuleOptions = {},
  { adapter = 'express', ...metadata }: ModuleMetadata & { readonly adapter?: AdapterName } = {},
): Promise<ProtectedApp> {
  const works: (() => unknown)[] = [];
  @Controller()
  class AnyRoute {
    @All(adapter === 'express' ? '{*path}' : '*')
    handle(): unknown {
      return works.shift()!();
    }
  }
  const started = await startApp(adapter, {
    ...metadata,
    resilience: { protectClients: true, ...resilience },
    controllers: [AnyRoute],
  });
  const events: ResilienceEvent[] = [];
  started.app.get(ResilienceService).events$.subscribe((event) => events.push(event));
  return {
    ...started,
    events,
    actions: () => events.flatMap((event) => (event.type === 'protection' ? [event.action] : [])),
    serve: (work, path = '/work', init) => (works.push(work), started.get(path, init)),
  };
}
