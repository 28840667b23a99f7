import { type Observable, type Observer, Subject, takeUntil } from 'rxjs';
import {
  type Attempt,
  consumerLeft,
  failMidway,
  freeCaller,
  streamObserverOf,
} from '../../../core/src/internal.js';

type Notification = (observer: Observer<unknown>) => void;

/** One subscription to a method's Observable. It holds the first value back while the policies record the success. */
export class ObservableRelay {
  hasEnded = false;
  /** The source emitted exactly one value, and completed. */
  isWhole = false;
  private hasSucceeded = false;
  private isLeft = false;
  private first: unknown;
  private readonly held: Notification[] = [];
  private deliver: ((notification: Notification) => void) | undefined;
  private readonly stop = new Subject<void>();
  private stopWaiting: (() => void) | undefined;
  private onError: (error: unknown) => void = () => undefined;

  constructor(
    readonly attempt: Attempt | undefined,
    /** A second value cannot wait for the policies, since a synchronous source may never end. */
    private readonly onSecondValue: () => void,
  ) {}

  /** Settles at the source's first value or its end, whichever comes first. */
  start(source: Observable<unknown>): Promise<unknown> {
    return new Promise((resolve, reject) => {
      const succeed = (first: unknown): void => {
        this.hasSucceeded = true;
        this.first = first;
        this.attempt?.hold();
        resolve(first);
      };
      this.onError = (error) => {
        if (this.hasEnded) return;
        if (this.hasSucceeded && !this.isLeft && this.attempt) failMidway(this.attempt, error);
        this.end();
        if (this.hasSucceeded) this.send((observer) => observer.error(error));
        else reject(error);
      };
      const { attempt } = this;
      const pace = streamObserverOf(attempt);
      attempt?.onAbort((reason) => this.onAbort(attempt, reason));

      source.pipe(takeUntil(this.stop)).subscribe({
        next: (value) => {
          // An aborted source may be incomplete, so its later values are dropped.
          if (attempt?.aborted && attempt.hasTakenSignal) return;
          if (!this.hasSucceeded) succeed(value);
          else if (!this.deliver) this.onSecondValue();
          this.send((observer) => observer.next(value));
          pace?.onWait();
        },
        error: (error: unknown) => this.onError(attempt?.aborted ? attempt.aborted.reason : error),
        complete: () => {
          if (this.hasEnded) return;
          if (attempt?.aborted && attempt.hasTakenSignal) return this.onError(attempt.aborted.reason);
          this.isWhole = this.hasSucceeded && !this.deliver;
          if (!this.hasSucceeded) succeed(undefined);
          this.end();
          this.send((observer) => observer.complete());
        },
      });
    });
  }

  gave(first: unknown): boolean {
    return this.hasSucceeded && Object.is(this.first, first);
  }

  open(deliver: (notification: Notification) => void): void {
    this.deliver = deliver;
    for (const notification of this.held.splice(0)) deliver(notification);
  }

  /** Aborts the attempt, because the subscriber has unsubscribed. */
  leave(): void {
    if (this.hasEnded) return;
    this.isLeft = true;
    const abort = consumerLeft();
    this.attempt?.abort(abort);
    this.onError(abort.reason);
  }

  /** Unsubscribes from the source, and reports no outcome. */
  discard(): void {
    if (!this.hasEnded) this.end();
    this.hasSucceeded = false;
  }

  /** To unsubscribe would not stop the statements behind the source, so in a transaction it runs to its end. */
  private onAbort(attempt: Attempt, reason: unknown): void {
    if (!this.hasEnded && !this.isLeft) this.stopWaiting = freeCaller(attempt, () => this.onError(reason));
  }

  private send(notification: Notification): void {
    if (this.deliver) this.deliver(notification);
    else this.held.push(notification);
  }

  private end(): void {
    this.hasEnded = true;
    this.stopWaiting?.();
    this.stop.next();
    if (this.hasSucceeded) this.attempt?.release();
  }
}
