import { now } from '../../../platform/src/internal.js';
import { currentScope } from '../context/scope.js';
import { type Attempt, attemptIn } from './attempt.js';
import { rootKey } from './root-key.js';

/** What a guarded method can learn about its own run. */
export interface CurrentCall {
  /** Aborts when this attempt times out or the caller gives up. Pass it to your client. */
  readonly signal: AbortSignal;
  /** Starts at 1. */
  readonly attempt: number;
  /** Time left until the nearest timeout, or `Infinity`. */
  readonly remainingMs: number;
  /** Unique to the call, and the same on each of its attempts. */
  readonly idempotencyKey: string;
  /** In a tool that ends by a callback: what `complete` or `fail` must be given. */
  readonly callbackToken?: string | undefined;
  /** In a queued call: what `status(ticket).progress` shows, as JSON of at most 4 KB. Elsewhere it does nothing. */
  readonly progress: (value: unknown) => void;
}

const ignoreProgress = (): void => undefined;

/** Getters, so that a method pays only for what it reads. */
class AttemptView implements CurrentCall {
  readonly #attempt: Attempt;

  constructor(attempt: Attempt) {
    this.#attempt = attempt;
  }

  get signal(): AbortSignal {
    return this.#attempt.signal;
  }

  get attempt(): number {
    return this.#attempt.number;
  }

  get remainingMs(): number {
    const { deadline, request } = this.#attempt;
    return Math.max(0, Math.floor(Math.min(deadline - now(), request?.deadline?.leftMs ?? Infinity)));
  }

  get idempotencyKey(): string {
    return this.#attempt.call.keys.reveal();
  }

  get callbackToken(): string | undefined {
    return this.#attempt.find(({ call }) => call.options?.callbackToken);
  }

  get progress(): CurrentCall['progress'] {
    return this.#attempt.find(({ call }) => call.options?.onProgress) ?? ignoreProgress;
  }
}

export function viewOf(attempt: Attempt): CurrentCall {
  return new AttemptView(attempt);
}

/** The attempt whose method is running this code. One that has ended no longer binds what it left behind. */
export function runningAttempt(): Attempt | undefined {
  const attempt = attemptIn(currentScope());
  return attempt?.isRunning ? attempt : undefined;
}

/** The running guarded call. Outside one, the signal never aborts and there is no deadline. */
export function currentCall(): CurrentCall {
  const scope = currentScope();
  const attempt = attemptIn(scope);
  if (attempt?.isRunning) return viewOf(attempt);
  let key: string | undefined;
  return {
    signal: new AbortController().signal,
    attempt: 1,
    remainingMs: Infinity,
    progress: ignoreProgress,
    // What a failed attempt left running, such as the rest of a `Promise.all`, is repeated by the next one.
    get idempotencyKey() {
      return (key ??= attempt?.failure
        ? attempt.call.keys.reveal()
        : rootKey(scope?.request, 'currentCall', []));
    },
  };
}
