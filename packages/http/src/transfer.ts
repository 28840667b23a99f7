import { TimeoutException } from '../../core/src/index.js';
import { type Scope, UnawaitedFailures } from '../../core/src/internal.js';
import { isRefusedStream } from '../../errors/src/internal.js';
import { followSignal, isObject, startTimer } from '../../platform/src/internal.js';
import { type Hop, observingDispatcher } from './observe-dispatch.js';
import type { PreparedRequest } from './prepare-request.js';

const NO_TIMER = (): void => undefined;

/** One `fetch`, from its start to the end of its body: its timers, and the signals that it follows. */
export class Transfer {
  private readonly controller = new AbortController();
  private readonly unfollows: (() => void)[] = [];
  private progress: 'unseen' | 'connecting' | 'connected' | 'refused' = 'unseen';
  /** The wait for the headers, and each hop whose body has not ended. */
  private unfinished = 1;
  private hasBegun = false;

  constructor(
    private readonly request: PreparedRequest,
    private readonly limits: { readonly connect: number; readonly read: number },
    /** Where the app made the request. */
    private readonly scope: Scope | undefined,
  ) {}

  get mayHaveArrived(): boolean {
    return this.hasBegun && this.progress !== 'connecting' && this.progress !== 'refused';
  }

  async send(init: RequestInit, callSignal: AbortSignal | undefined): Promise<Response> {
    this.hasBegun = true;
    const { controller, limits } = this;
    const { target, headers, signal, propagated } = this.request;
    for (const followed of [callSignal, signal]) {
      if (followed?.aborted) controller.abort(followed.reason);
      if (followed) this.unfollows.push(followSignal(followed, () => controller.abort(followed.reason)));
    }

    // A mock of the global fetch never dispatches, and gets both limits as one.
    const cancelOverall = this.limit('answer', limits.connect + limits.read);
    const dispatcher = observingDispatcher(init.dispatcher, propagated, () => {
      cancelOverall();
      return this.beginHop();
    });
    try {
      return await fetch(target, { ...init, headers, signal: controller.signal, dispatcher });
    } catch (error) {
      this.noteMethod(error);
      throw error;
    } finally {
      cancelOverall();
      this.finishOne();
    }
  }

  private beginHop(): Hop {
    const isFirst = this.progress === 'unseen';
    if (isFirst) this.progress = 'connecting';
    this.unfinished += 1;
    let ended = false;
    let cancel = this.limit('connect', this.limits.connect);
    const end = (error?: unknown): void => {
      if (ended) return;
      ended = true;
      cancel();
      if (isFirst && isRefusedStream(error)) this.progress = 'refused';
      this.noteMethod(error);
      this.finishOne();
    };
    // undici reports no abort of a request that is still connecting.
    this.controller.signal.addEventListener('abort', () => end());
    return {
      ended: end,
      connected: () => {
        if (ended) return;
        this.progress = 'connected';
        cancel();
        cancel = this.limit('answer', this.limits.read);
      },
    };
  }

  private limit(goal: 'connect' | 'answer', ms: number): () => void {
    if (ms === Infinity) return NO_TIMER;
    return startTimer(ms, () => {
      const { origin, method } = this.request;
      const delivery = this.mayHaveArrived ? 'unknown' : 'not-sent';
      const timeout = new TimeoutException('TIMEOUT', `${origin} did not ${goal} within ${ms} ms`, {
        delivery,
      });
      UnawaitedFailures.expectIn(this.scope, `${method} ${origin}`, timeout);
      this.controller.abort(Object.assign(timeout, { method }));
    });
  }

  /** An abort's reason is left alone, since other requests may share it. */
  private noteMethod(error: unknown): void {
    if (isObject(error) && !this.controller.signal.aborted) Reflect.set(error, 'method', this.request.method);
  }

  private finishOne(): void {
    if (--this.unfinished === 0) for (const unfollow of this.unfollows) unfollow();
  }
}
