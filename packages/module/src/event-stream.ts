import { Observable, type Observer, type Operator, Subscriber, type Subscription } from 'rxjs';
import type { ResilienceEvent } from '../../core/src/index.js';
import type { EventBus } from '../../core/src/internal.js';

/** RxJS rethrows a subscriber's error from a timer, which would end the process. This logs it instead. */
class ShieldedObservable<Value> extends Observable<Value> {
  constructor(
    private readonly events: EventBus,
    subscribe?: (subscriber: Subscriber<Value>) => () => void,
  ) {
    super(subscribe);
  }

  /** Keeps the shield through `pipe()`, as a Subject keeps its type. */
  override lift<Result>(operator?: Operator<Value, Result>): Observable<Result> {
    return Object.assign(new ShieldedObservable<Result>(this.events), { source: this, operator });
  }

  override subscribe(
    observer?: Partial<Observer<Value>> | ((value: Value) => void) | null,
    error?: ((error: unknown) => void) | null,
    complete?: (() => void) | null,
  ): Subscription {
    if (observer instanceof Subscriber) return super.subscribe(observer);
    const target = typeof observer === 'object' && observer ? observer : { next: observer, error, complete };
    return super.subscribe({
      next: (value) => this.events.shield(() => target.next?.(value)),
      error: (fault: unknown) =>
        this.events.shield(() => (target.error ? target.error(fault) : Promise.reject(fault))),
      complete: () => this.events.shield(() => target.complete?.()),
    });
  }
}

export function eventStream(events: EventBus): Observable<ResilienceEvent> {
  return new ShieldedObservable(events, (subscriber) =>
    events.subscribe<ResilienceEvent>((event) => subscriber.next(event)),
  );
}
