import { TimeoutException } from '../../core/src/index.js';
import { isRefusedStream } from '../../errors/src/internal.js';
import { followSignal, isObject, startTimer } from '../../platform/src/internal.js';
import { type Hop, observingDispatcher } from './observe-dispatch.js';
import type { Propagated } from './propagate.js';

export interface TransferPlan {
  readonly method: string;
  readonly origin: string;
  readonly limits: { readonly connect: number; readonly read: number };
  readonly signals: readonly (AbortSignal | undefined)[];
  /** The caller's own dispatcher. */
  readonly via: unknown;
  readonly propagated: Propagated | undefined;
}

const NO_TIMER = (): void => undefined;

/** One `fetch`, from its start to the end of its body: its timers, and the signals that it follows. */
export class Transfer {
  private readonly controller = new AbortController();
  private readonly endListeners: (() => void)[] = [];
  private progress: 'unseen' | 'connecting' | 'connected' | 'refused' = 'unseen';
  /** The wait for the headers, and each hop whose body has not ended. */
  private unfinished = 1;
  private hasBegun = false;

  constructor(private readonly plan: TransferPlan) {}

  get mayHaveArrived(): boolean {
    return this.hasBegun && this.progress !== 'connecting' && this.progress !== 'refused';
  }

  onEnd(listener: () => void): void {
    if (this.unfinished === 0) listener();
    else this.endListeners.push(listener);
  }

  async send(target: URL | Request, init: RequestInit): Promise<Response> {
    this.hasBegun = true;
    const { signal } = this.controller;
    const { signals, via, limits, propagated } = this.plan;
    for (const followed of signals) {
      if (followed?.aborted) this.controller.abort(followed.reason);
      if (followed) this.onEnd(followSignal(followed, () => this.controller.abort(followed.reason)));
    }

    // A mock of the global fetch never dispatches, and gets both limits as one.
    const cancelOverall = this.limit('answer', limits.connect + limits.read);
    const dispatcher = observingDispatcher(via, propagated, () => {
      cancelOverall();
      return this.beginHop();
    });
    try {
      return await fetch(target, { ...init, signal, dispatcher });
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
    let cancel = this.limit('connect', this.plan.limits.connect);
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
        cancel = this.limit('answer', this.plan.limits.read);
      },
    };
  }

  private limit(goal: 'connect' | 'answer', ms: number): () => void {
    if (ms === Infinity) return NO_TIMER;
    return startTimer(ms, () => {
      const { origin, method } = this.plan;
      const delivery = this.mayHaveArrived ? 'unknown' : 'not-sent';
      const timeout = new TimeoutException('TIMEOUT', `${origin} did not ${goal} within ${ms} ms`, {
        delivery,
      });
      this.controller.abort(Object.assign(timeout, { method }));
    });
  }

  /** An abort's reason is left alone, since other requests may share it. */
  private noteMethod(error: unknown): void {
    if (isObject(error) && !this.controller.signal.aborted) Reflect.set(error, 'method', this.plan.method);
  }

  private finishOne(): void {
    if (--this.unfinished === 0) for (const listener of this.endListeners) listener();
  }
}
