// Counts the errors and abort controllers that calls make. The counting starts before the library loads.
import type { Observable as Stream } from 'rxjs';

const made = { Error: 0, DOMException: 0, AbortController: 0 };
for (const name of ['Error', 'DOMException', 'AbortController'] as const) {
  const construct = (target: new () => object, args: unknown[], newTarget: new () => object): object => {
    made[name] += 1;
    return Reflect.construct(target, args, newTarget) as object;
  };
  Reflect.set(globalThis, name, new Proxy(globalThis[name], { construct }));
}

const { firstValueFrom, Observable, of } = await import('rxjs');
const { Bulkhead, CircuitBreaker, currentCall, Fallback, Retry, Timeout } = await import('nestjs-breakwater');

class Client {
  @Fallback({ value: 0 })
  @Retry()
  @CircuitBreaker()
  @Bulkhead()
  @Timeout({ attempt: 50, total: '5s' })
  async call(work: () => unknown): Promise<unknown> {
    return work();
  }

  @Retry()
  @Reflect.metadata('design:returntype', Observable)
  stream(): Stream<number> {
    return of(1);
  }
}

async function madeBy(work: () => Promise<unknown>): Promise<object> {
  await work();
  Object.assign(made, { Error: 0, DOMException: 0, AbortController: 0 });
  await work();
  return { ...made };
}

const client = new Client();
const result = {
  plain: await madeBy(() => client.call(() => client.call(() => currentCall().attempt))),
  stream: await madeBy(() => firstValueFrom(client.stream())),
  readsSignal: await madeBy(() => client.call(() => currentCall().signal)),
  timesOut: await madeBy(() => client.call(() => new Promise(() => undefined))),
};
process.send?.(result);
