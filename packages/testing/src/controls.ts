import { ResilienceService } from '../../module/src/index.js';

/** A testing module or an app. */
export interface AppUnderTest {
  get(token: typeof ResilienceService): ResilienceService;
}

/** From now on, retries in this app start at once and use no timer. Their events still report the planned delay. */
export function skipBackoff(app: AppUnderTest): void {
  app.get(ResilienceService).setBackoffScale(0);
}

/** Forces a circuit open, or closes it and clears its history. An unnamed circuit is called `Class.method`. */
export function forceCircuit(app: AppUnderTest, name: string, state: 'open' | 'closed'): void {
  const breaker = app.get(ResilienceService).breaker(name);
  if (state === 'open') breaker.forceOpen();
  else if (state === 'closed') breaker.reset();
  else throw new TypeError(`forceCircuit: the state is ${String(state)}; use 'open' or 'closed'.`);
}
