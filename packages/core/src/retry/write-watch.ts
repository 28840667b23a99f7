// Sees the POSTs and PATCHes that guarded methods send, whichever client they use. It only ever
// withholds a retry: a request that it misses leaves the decision to the error alone.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { Attempt } from '../call/attempt.js';
import { diagnose } from '../classify/classify.js';
import { currentScope, processWide } from '../context/scope.js';

interface ChannelMessage {
  readonly request: { readonly method?: string };
  readonly response?: { readonly statusCode?: number };
  readonly error?: unknown;
}

export const isWriteMethod = (method = ''): boolean => /^(POST|PATCH)$/i.test(method);

export const hadNoEffect = (status = 0): boolean =>
  (status >= 400 && status < 500) || status === 307 || status === 308;

class WriteWatch {
  /** `undefined` marks a request whose outcome is already known. */
  private readonly senders = new WeakMap<object, Attempt | undefined>();

  private readonly stops: (() => void)[] = [];
  private users = 0;

  use(): () => void {
    if (this.users++ === 0) this.start();
    return () => {
      if (--this.users === 0) for (const stop of this.stops.splice(0)) stop();
    };
  }

  private start(): void {
    // `created` comes first where Node has it; `start` waits until the request has been ended.
    this.on(
      ['undici:request:create', 'http.client.request.created', 'http.client.request.start'],
      ({ request }) => this.begin(request),
    );
    this.on(['undici:request:headers', 'http.client.response.finish'], ({ request, response }) =>
      this.conclude(request, () => hadNoEffect(response?.statusCode)),
    );
    this.on(['undici:request:error', 'http.client.request.error'], ({ request, error }) =>
      this.conclude(request, () => diagnose(error).delivery === 'not-sent'),
    );
  }

  private on(channels: readonly string[], listener: (message: ChannelMessage) => void): void {
    const onMessage = (message: unknown): void => listener(message as ChannelMessage);
    for (const channel of channels) {
      subscribe(channel, onMessage);
      this.stops.push(() => unsubscribe(channel, onMessage));
    }
  }

  private begin(request: ChannelMessage['request']): void {
    const attempt = currentScope()?.attempt;
    if (!attempt || !isWriteMethod(request.method) || this.senders.has(request)) return;
    this.senders.set(request, attempt);
    attempt.countWrite(1);
  }

  private conclude(request: object, wasHarmless: () => boolean): void {
    const attempt = this.senders.get(request);
    if (!attempt) return;
    this.senders.set(request, undefined);
    if (wasHarmless()) attempt.countWrite(-1);
  }
}

/** Returns the function that stops watching. Call it once. */
export function watchWrites(): () => void {
  return processWide('write-watch', () => new WriteWatch()).use();
}
