import { from, isObservable, mergeMap, Observable, of, type Subscriber } from 'rxjs';
import {
  type Attempt,
  consumerLeft,
  currentScope,
  type Operation,
  runInScope,
  StreamWork,
} from '../../../core/src/internal.js';
import type { Invocation } from './guarded-method.js';
import { ObservableRelay } from './observable-relay.js';

/** Each subscription is one call. The policies see it succeed at its first value; the rest just flows. */
export function guardObservable(operation: () => Operation, invocation: Invocation): Observable<unknown> {
  return new Observable((subscriber) => {
    const work = new ObservableWork(invocation, subscriber);
    const built = operation();
    const call = built.createCall(work);
    subscriber.add(() => {
      if (!work.isDecided) call.root.abort(consumerLeft());
    });
    work.open(built, call).then(
      (result) => work.finish(result),
      (error: unknown) => work.fail(error),
    );
  });
}

class ObservableWork extends StreamWork {
  isDecided = false;
  /** A policy may run several at once, but only one may reach the subscriber. */
  private relays: ObservableRelay[] = [];
  /** The subscriber's code is no part of the attempt, so it runs back here. */
  private readonly subscribersScope = currentScope();

  constructor(
    private readonly invocation: Invocation,
    private readonly subscriber: Subscriber<unknown>,
  ) {
    super(invocation);
    subscriber.add(() => this.choose(undefined));
  }

  run(attempt: Attempt): Promise<unknown> {
    const returned = this.invocation.method.apply(this.self, this.args as unknown[]);
    // Another library's wrapper, below ours, may have put the Observable in a promise.
    const source = isObservable(returned)
      ? returned
      : from(Promise.resolve(returned)).pipe(mergeMap(asObservable));
    return this.relay(source, attempt);
  }

  async adopt(substitute: unknown): Promise<unknown> {
    return this.relay(asObservable(await substitute), undefined);
  }

  discard(attempt: Attempt): void {
    for (const relay of this.relays) if (relay.attempt === attempt) relay.discard();
  }

  isWhole(): boolean {
    return this.relays.at(-1)?.isWhole === true;
  }

  /** Lets through the stream whose first value the policies chose, or else the value that they made. */
  finish(result: unknown): void {
    const chosen = this.relays.findLast((relay) => relay.gave(result));
    if (chosen) return this.choose(chosen);
    if (this.isDecided) return;
    this.choose(undefined);
    this.isDecided = true;
    of(result).subscribe(this.subscriber);
  }

  fail(error: unknown): void {
    this.isDecided = true;
    this.subscriber.error(error);
  }

  private relay(source: Observable<unknown>, attempt: Attempt | undefined): Promise<unknown> {
    if (this.isDecided || this.subscriber.closed) return Promise.reject(consumerLeft().reason);
    const relay: ObservableRelay = new ObservableRelay(attempt, () => this.choose(relay));
    this.relays = [...this.relays.filter(({ hasEnded }) => !hasEnded), relay];
    return relay.start(source);
  }

  private choose(chosen: ObservableRelay | undefined): void {
    for (const relay of this.relays) if (relay !== chosen) relay.leave();
    if (!chosen) return;
    this.isDecided = true;
    chosen.open((notify) => runInScope(this.subscribersScope, () => notify(this.subscriber)));
  }
}

const asObservable = (value: unknown): Observable<unknown> => (isObservable(value) ? value : of(value));
