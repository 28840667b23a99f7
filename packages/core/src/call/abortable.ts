import { getEventListeners } from 'node:events';

/** Why an attempt was given up. */
export interface Abort {
  readonly reason: unknown;
  /** Whose doing it was: a time limit's, the caller's signal's, or that of a policy with no more use for it. */
  readonly cause: 'timeout' | 'signal' | 'policy';
  /** It began in an enclosing call. */
  readonly isInherited: boolean;
  /** It came by a signal of the app's own, so its reason is no error of ours. */
  readonly isFromApp?: boolean;
}

type AbortListener = (reason: unknown) => void;

/** How an attempt tells of its abort: to the policies that wait in it, and by the method's signal. */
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

  /** For whatever is waiting in it. Listeners hear of an abort before the method's signal does. */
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
