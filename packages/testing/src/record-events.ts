import { type ResilienceEvent, ResilienceService } from '../../module/src/index.js';
import type { AppUnderTest } from './controls.js';

const MAX_EVENTS = 100_000;

/** The events since `recordEvents` was called: the first 100,000. */
export interface EventRecording {
  readonly all: readonly ResilienceEvent[];
  ofType<Type extends ResilienceEvent['type']>(type: Type): (ResilienceEvent & { readonly type: Type })[];
  clear(): void;
  stop(): void;
}

/** Starts recording what the app's policies do. */
export function recordEvents(app: AppUnderTest): EventRecording {
  const all: ResilienceEvent[] = [];
  const subscription = app
    .get(ResilienceService)
    .events$.subscribe((event) => all.length < MAX_EVENTS && all.push(event));
  return {
    all,
    ofType: (type) =>
      all.filter((event): event is ResilienceEvent & { type: typeof type } => event.type === type),
    clear: () => void all.splice(0),
    stop: () => subscription.unsubscribe(),
  };
}
