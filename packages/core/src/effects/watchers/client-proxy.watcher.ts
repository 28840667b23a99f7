import { namesOf, read } from '../../errors/verdict/thrown-value.js';
import type { Step } from '../ledger/step.js';
import { CONNECTING } from '../watching/sql-driver.js';
import type { Watch } from '../watching/watch.js';
import type { Watcher } from '../watching/watcher.js';
import { declaring } from '../watching/wrap.js';

interface Observer {
  next(value: unknown): void;
  error(error: unknown): void;
  complete(): void;
}

/** The part of an RxJS Observable that is used here. */
interface Source {
  readonly constructor: new (subscribe: (subscriber: Observer) => () => void) => Source;
  subscribe(observer: Observer): { unsubscribe(): void };
}

/** Nest's client of any transport. Its ESM build is found through the app's providers. */
export const clientProxyWatcher: Watcher = {
  name: 'ClientProxy',
  files: [
    {
      package: '@nestjs/microservices',
      majors: [11, 12],
      path: /^client\/client-proxy\.js$/,
      watch: (exports, watch) => watchProxy(read(exports, 'ClientProxy', 'prototype'), watch),
    },
  ],
  inspect(object, watch) {
    if (!Object.hasOwn(object, 'routingMap') || !namesOf(object).includes('ClientProxy')) return;
    const own: unknown = Object.getPrototypeOf(object);
    watchProxy(declaring(own, 'normalizePattern'), watch);
    watch.wrapAsStep(declaring(own, 'connect'), 'connect', CONNECTING, 'connecting');
  },
};

function watchProxy(prototype: unknown, watch: Watch): void {
  const { context } = watch;
  const targetOf = (pattern: unknown): string | undefined =>
    typeof pattern === 'string' ? pattern : undefined;

  // An event is sent at the call, whether or not anyone subscribes.
  watch.wrap(prototype, 'emit', (client, args, emit) => {
    const step = watch.step({ seen: 'an event', target: targetOf(args[0]) }, 'write');
    if (!step) return emit.apply(client, args);
    const source = context.hide(() => emit.apply(client, args)) as Source;
    source.subscribe(finishing(step));
    return new source.constructor((subscriber) => relay(source, subscriber, undefined));
  });

  // A message is sent at each subscription.
  watch.wrap(prototype, 'send', (client, args, send) => {
    const source = send.apply(client, args) as Source;
    return new source.constructor((subscriber) =>
      relay(source, subscriber, watch.step({ seen: 'a message', target: targetOf(args[0]) }, 'write')),
    );
  });

  /** The subscriber's own code runs where it subscribed. */
  function relay(source: Source, subscriber: Observer, step: Step | undefined): () => void {
    const before = finishing(step);
    const observer: Observer = {
      next: context.bind((value) => subscriber.next(value), before.next),
      error: context.bind((error) => subscriber.error(error), before.error),
      complete: context.bind(() => subscriber.complete(), before.complete),
    };
    const subscription = context.hide(() => source.subscribe(observer));
    return () => {
      step?.finish();
      subscription.unsubscribe();
    };
  }
}

function finishing(step: Step | undefined): { readonly [Name in keyof Observer]: (error?: unknown) => void } {
  return {
    next: () => step?.finish(),
    error: (error) => step?.finish(error),
    complete: () => step?.finish(),
  };
}
