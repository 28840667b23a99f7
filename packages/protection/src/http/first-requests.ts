import type { Watch } from '../../../watchers/src/internal.js';

/** What became of the first request that a call of `fetch` made. */
export interface FirstRequest {
  wasMade: boolean;
  error?: unknown;
}

/**
 * One call of `fetch` may make several requests, through redirects or a dispatcher that retries, and under a mock it
 * makes none. Its error is that of its first request only if nothing has been answered or repeated.
 */
export class FirstRequests {
  private readonly followed = new WeakMap<object, FirstRequest>();
  private next: FirstRequest | undefined;

  constructor(watch: Watch) {
    watch.listen<{ request: object }>('undici:request:create', ({ request }) => {
      if (this.next) this.followed.set(request, Object.assign(this.next, { wasMade: true }));
      this.next = undefined;
    });
    watch.listen<{ request: object; error: unknown }>('undici:request:error', ({ request, error }) => {
      const first = this.followed.get(request);
      if (first) first.error = error;
    });
  }

  /** `fetch` makes its first request before it returns, unless a full pool queues it. */
  follow<Result>(first: FirstRequest, send: () => Result): Result {
    this.next = first;
    try {
      return send();
    } finally {
      this.next = undefined;
    }
  }
}
