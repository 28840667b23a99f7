import { ResilienceService } from '../../module/src/index.js';

/** A testing module or an app. */
export interface AppUnderTest {
  get(token: typeof ResilienceService): ResilienceService;
}

/** From now on, retries in this app start at once and use no timer. Their events still tell the planned wait. */
export function skipBackoff(app: AppUnderTest): void {
  app.get(ResilienceService).setBackoffScale(0);
}

/** Holds a circuit open, or closes it and forgets its past. An unnamed one goes by `Class.method`. */
export function forceCircuit(app: AppUnderTest, name: string, state: 'open' | 'closed'): void {
  const breaker = app.get(ResilienceService).breaker(name);
  if (state === 'open') breaker.forceOpen();
  else if (state === 'closed') breaker.reset();
  else throw new TypeError(`forceCircuit: the state is ${String(state)}; use 'open' or 'closed'.`);
}
