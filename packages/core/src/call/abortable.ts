import { getEventListeners } from 'node:events';

/** Why an attempt was aborted. */
export interface Abort {
  readonly reason: unknown;
  /** What aborted it: a timeout, the caller's signal, or a policy that no longer needs the attempt. */
  readonly cause: 'timeout' | 'signal' | 'policy';
  /** The abort began in an enclosing call. */
  readonly isInherited: boolean;
  /** The abort came from a signal of the app's own, so its reason is not one of our errors. */
  readonly isFromApp?: boolean;
}

type AbortListener = (reason: unknown) => void;

/** Announces an attempt's abort, to the policies that are waiting in it and through the method's signal. */
export abstract class Abortable {
  declare aborted: Abort | undefined;

  /** Nearly always there is one at most, which needs no list. */
  declare private abortListener: AbortListener | undefined;
  declare private moreAbortListeners: Set<AbortListener> | undefined;
  declare private controller: AbortController | undefined;

  /** Assigned here, because class fields in this base class made a whole call about 15% slower on Node 20. */
  constructor() {
    this.aborted = this.abortListener = this.moreAbortListeners = this.controller = undefined;
  }

  /** Made on first use: a signal costs more than the rest of a call. */
  get signal(): AbortSignal {
    if (!this.controller) {
      this.controller = new AbortController();
      if (this.aborted) this.controller.abort(this.aborted.reason);
    }
    return this.controller.signal;
  }

  protected get hasSignal(): boolean {
    return this.controller !== undefined;
  }

  /** Adds a listener for a policy that is waiting. Listeners are called before the method's signal fires. */
  onAbort(listener: AbortListener): void {
    if (this.abortListener) (this.moreAbortListeners ??= new Set()).add(listener);
    else this.abortListener = listener;
  }

  offAbort(listener: AbortListener): void {
    if (this.abortListener === listener) this.abortListener = undefined;
    else this.moreAbortListeners?.delete(listener);
  }

  /** Fires the signal if something listens to it, and gives later code a new one. Returns whether it fired. */
  protected interruptSignal(reason: unknown): boolean {
    const { controller } = this;
    if (!controller || getEventListeners(controller.signal, 'abort').length === 0) return false;
    this.controller = undefined;
    controller.abort(reason);
    return true;
  }

  protected dropAbortListeners(): void {
    this.abortListener = this.moreAbortListeners = undefined;
  }

  announceAbort(firesSignal: boolean): void {
    const { reason } = this.aborted!;
    this.abortListener?.(reason);
    for (const listener of this.moreAbortListeners ?? []) listener(reason);
    if (firesSignal) this.controller?.abort(reason);
  }
}
