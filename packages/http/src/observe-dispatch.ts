// Node's fetch sends through an undici dispatcher, which alone sees when the connection is made.

import { nodeGlobal } from '../../platform/src/internal.js';
import type { Propagated } from './prepare-request.js';

type Handler = Record<string, ((...args: unknown[]) => unknown) | undefined>;

interface DispatchOptions {
  readonly origin: string | URL;
  readonly headers: Readonly<Record<string, unknown>>;
  readonly headersTimeout?: number;
  readonly bodyTimeout?: number;
}

interface Dispatcher {
  dispatch(options: DispatchOptions, handler: Handler): boolean;
  readonly isMockActive?: boolean;
}

/** Observes one HTTP request on its connection. Each redirect is another request. */
export interface Hop {
  connected(): void;
  ended(error?: unknown): void;
}

/** undici's two generations of handler, each with its own global dispatcher. */
const GENERATIONS = [
  {
    global: Symbol.for('undici.globalDispatcher.1'),
    start: 'onConnect',
    end: 'onComplete',
    error: 'onError',
  },
  {
    global: Symbol.for('undici.globalDispatcher.2'),
    start: 'onRequestStart',
    end: 'onResponseEnd',
    error: 'onResponseError',
  },
] as const;

function before(handler: Handler, name: string, listener: (...args: unknown[]) => void): void {
  const original = handler[name];
  handler[name] = function (...args) {
    listener(...args);
    return original?.apply(this, args);
  };
}

/** Sends through `via`, or else the process's own dispatcher, so that a configured proxy still applies. */
export function observingDispatcher(
  via: unknown,
  propagated: Propagated | undefined,
  beginHop: () => Hop,
): RequestInit['dispatcher'] {
  const inner = (global: symbol): Dispatcher | undefined =>
    (via ?? Reflect.get(nodeGlobal, global)) as Dispatcher | undefined;
  const dispatcher: Dispatcher = {
    get isMockActive() {
      return inner(GENERATIONS[0].global)?.isMockActive;
    },
    dispatch(options, handler) {
      const generation = GENERATIONS[handler.onRequestStart ? 1 : 0];
      const hop = beginHop();
      before(handler, generation.start, () => hop.connected());
      before(handler, generation.end, () => hop.ended());
      before(handler, generation.error, (...args) => hop.ended(args.at(-1)));
      const headers = propagated?.confine(String(options.origin), options.headers) ?? options.headers;
      // undici's own limits tick once a second, and would cut a quiet stream after five minutes.
      return inner(generation.global)!.dispatch(
        { ...options, headers, headersTimeout: 0, bodyTimeout: 0 },
        handler,
      );
    },
  };
  return dispatcher as unknown as RequestInit['dispatcher'];
}
