import { from, isObservable, Observable, of, Subject, type Subscriber, takeUntil } from 'rxjs';
import type { Attempt } from '../../../core/src/call/attempt.js';
import { Call, type Work } from '../../../core/src/call/call.js';
import type { Operation } from '../../../core/src/call/operation.js';
import { currentScope, runInScope } from '../../../core/src/context/scope.js';
import type { Method } from './guarded-method.js';

const subscriberLeft = (): unknown => new DOMException('The subscriber left', 'AbortError');

/** Each subscription is one call. The policies see it succeed at its first value; the rest just flows. */
export function guardObservable(
  operation: () => Operation,
  method: Method,
  self: unknown,
  args: unknown[],
): Observable<unknown> {
  return new Observable((subscriber) => {
    const work = new ObservableWork(method, self, args, subscriber);
    const call = new Call(operation(), work);
    subscriber.add(() => {
      if (!work.isDecided) call.abort(subscriberLeft(), 'caller');
    });
    call.operation.run(call).then(
      () => work.release(),
      (error: unknown) => {
        work.isDecided = true;
        subscriber.error(error);
      },
    );
  });
}

class ObservableWork implements Work {
  isDecided = false;
  private first: { readonly value: unknown } | undefined;
  private isWhole = false;
  /** The first value, and an end right behind it, wait here while the policies record the success. */
  private held: (() => void)[] | undefined = [];
  /** The subscriber's code is no part of the attempt, so it runs back here. */
  private readonly subscribersScope = currentScope();

  constructor(
    private readonly method: Method,
    readonly self: unknown,
    readonly args: unknown[],
    private readonly subscriber: Subscriber<unknown>,
  ) {}

  run(attempt: Attempt): Promise<void> {
    return this.relay(from(this.method.apply(this.self, this.args) as Observable<unknown>), attempt);
  }

  async adopt(substitute: unknown): Promise<void> {
    const answer: unknown = await substitute;
    return this.relay(isObservable(answer) ? answer : of(answer), undefined);
  }

  wholeResult(): { readonly value: unknown } | undefined {
    return this.isWhole ? this.first : undefined;
  }

  release(): void {
    const { held = [] } = this;
    this.held = undefined;
    for (const notify of held) this.deliver(notify);
  }

  private deliver(notify: () => void): void {
    if (this.held) this.held.push(notify);
    else runInScope(this.subscribersScope, notify);
  }

  /** Passes the source on. The promise settles at its first value or its end, whichever comes first. */
  private relay(source: Observable<unknown>, attempt: Attempt | undefined): Promise<void> {
    const { subscriber } = this;
    const stop = new Subject<void>();
    let flowing = false;
    let ended = false;

    return new Promise((resolve, reject) => {
      const succeed = (): void => {
        flowing = this.isDecided = true;
        attempt?.keepRunning();
        resolve();
      };
      const end = (): void => {
        ended = true;
        stop.next();
        if (flowing) attempt?.end();
      };
      const fail = (error: unknown): void => {
        end();
        if (flowing) this.deliver(() => subscriber.error(error));
        else reject(error);
      };

      if (attempt) attempt.onAbort = fail;
      subscriber.add(() => {
        if (ended) return;
        if (attempt) attempt.abort(subscriberLeft());
        fail(subscriberLeft());
      });
      if (ended) return;

      source.pipe(takeUntil(stop)).subscribe({
        next: (value) => {
          if (flowing) this.release();
          else {
            this.first = { value };
            succeed();
          }
          this.deliver(() => subscriber.next(value));
        },
        error: fail,
        complete: () => {
          if (ended) return;
          if (!flowing) succeed();
          this.isWhole = this.held !== undefined;
          end();
          this.deliver(() => subscriber.complete());
        },
      });
    });
  }
}
