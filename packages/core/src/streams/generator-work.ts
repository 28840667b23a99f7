import { types } from 'node:util';
import { isAsyncIterable } from '../../../platform/src/internal.js';
import type { Attempt } from '../call/attempt.js';
import type { Call } from '../call/call.js';
import type { CallOptions, Work } from '../call/work.js';
import { currentScope, runInScope } from '../context/scope.js';
import type { Operation } from '../operation/operation.js';
import { Feed } from './feed.js';
import { consumerLeft, StreamWork } from './stream.js';

/** One call of a generator function, before any policy has seen it. */
export type GeneratorInvocation = Pick<Work, 'self' | 'args' | 'owner' | 'run'>;

export function isAsyncGeneratorFunction(value: unknown): boolean {
  return types.isGeneratorFunction(value) && types.isAsyncFunction(value);
}

/** The call begins at the first `next()`, so a generator that is never read takes nothing. */
export function guardGenerator(
  operation: () => Operation,
  invocation: GeneratorInvocation,
  options?: CallOptions,
): AsyncGenerator<unknown, unknown, unknown> {
  const scope = currentScope();
  const work = new GeneratorWork(invocation);
  const generator = work.pump(operation, (built) => runInScope(scope, () => built.createCall(work, options)));
  const finish = generator.return.bind(generator);
  // A generator's own `return` would wait behind a stalled `next`.
  generator.return = (value) => {
    work.leave();
    return finish(value);
  };
  // By this rxjs's `from` can leave at once, and not only when the next value comes.
  const interop = (Symbol as { observable?: symbol }).observable ?? '@@observable';
  return Object.assign(generator, {
    [interop]: () => ({ subscribe: (observer: Observer) => push(generator, observer) }),
  });
}

interface Observer {
  next(value: unknown): void;
  error(error: unknown): void;
  complete(): void;
}

function push(generator: AsyncGenerator, observer: Observer): { unsubscribe(): void } {
  const drain = async (): Promise<void> => {
    for await (const value of generator) observer.next(value);
  };
  drain().then(
    () => observer.complete(),
    (error: unknown) => observer.error(error),
  );
  return { unsubscribe: () => void generator.return(undefined) };
}

class GeneratorWork extends StreamWork {
  /** A policy may run several at once, but only one may reach the consumer. */
  private readonly feeds: Feed[] = [];
  private chosen: Feed | undefined;
  private call: Call | undefined;
  private hasLeft = false;
  private leaving: Promise<unknown> | undefined;

  constructor(private readonly invocation: GeneratorInvocation) {
    super(invocation);
  }

  async *pump(
    build: () => Operation,
    createCall: (operation: Operation) => Call,
  ): AsyncGenerator<unknown, unknown, unknown> {
    try {
      const operation = build();
      const result = await this.open(operation, (this.call = createCall(operation)));
      const feed = this.feeds.findLast(({ first }) => first && Object.is(first.value, result));
      this.chosen = feed;
      for (const other of this.feeds.splice(0)) if (other !== feed) void other.leave();
      if (!feed) {
        yield result;
        return undefined;
      }

      let step = feed.first!;
      while (!step.done) step = await feed.next(yield step.value);
      return step.value;
    } catch (error) {
      if (!this.hasLeft) throw error;
      return undefined;
    } finally {
      for (const feed of this.feeds) void feed.leave();
      await (this.leaving ?? this.chosen?.leave());
    }
  }

  leave(): void {
    this.hasLeft = true;
    if (this.chosen) this.leaving ??= this.chosen.leave();
    else if (!this.call?.isOver) this.call?.root.abort(consumerLeft());
  }

  async run(attempt: Attempt): Promise<unknown> {
    return this.feed(await this.invocation.run(attempt), attempt);
  }

  async adopt(substitute: unknown): Promise<unknown> {
    return this.feed(await substitute, undefined);
  }

  discard(attempt: Attempt): void {
    for (const feed of this.feeds) if (feed.attempt === attempt) feed.discard();
  }

  isWhole(): boolean {
    return false;
  }

  private feed(source: unknown, attempt: Attempt | undefined): unknown {
    if (!isAsyncIterable(source)) return source;
    if (attempt?.aborted) throw attempt.aborted.reason;
    const feed = new Feed(source[Symbol.asyncIterator](), attempt);
    this.feeds.push(feed);
    return feed.start();
  }
}
