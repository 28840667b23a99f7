import { ProgrammingException } from '../../../core/src/index.js';
import type { Attempt, Call, Operation, Work } from '../../../core/src/internal.js';
import { nodeProcess, read } from '../../../platform/src/internal.js';

const PRISMA_TAG = 'PrismaPromise';
const NOT_RUN = Symbol('not run');

interface PrismaQuery {
  requestTransaction(batch: unknown): unknown;
}

const isPrismaQuery = (value: unknown): value is PrismaQuery =>
  read(value, Symbol.toStringTag) === PRISMA_TAG;

/** A method that only the query builders of Drizzle, Knex or Mongoose have beside `then`. */
const BUILDER_METHODS = ['_prepare', 'toSQL', 'exec'];

/** A lazy query runs when it is awaited. Until then it can be refined, or given to a batch. */
const isLazyQuery = (value: unknown): boolean =>
  isPrismaQuery(value) ||
  (!(value instanceof Promise) &&
    read(value, 'then') !== undefined &&
    BUILDER_METHODS.some((name) => typeof read(value, name) === 'function'));

/** Ends a call whose query was never awaited. No caller sees this error. */
class QueryNotAwaited extends Error {
  override readonly name = 'AbortError';
}

/** `await` calls the `then` of a promise only if that is of another class. */
class LazyPromise<Value> extends Promise<Value> {
  static override readonly [Symbol.species] = Promise;
}

/**
 * A call of a method that may return a lazy query. The query runs under the policies when the caller awaits it,
 * and as a part of the caller's batch when it is handed to one. Until then it does not run.
 */
export class LazyQueryCall implements Work {
  readonly self: unknown;
  readonly args: Work['args'];
  readonly owner: Work['owner'];
  private hasRun = false;
  private isAwaited = false;
  /** Built by the method, and not started. */
  private query: unknown;
  /** The caller has called one of its methods. A retry would build it anew without that, so no policy runs it. */
  private refined: unknown;

  constructor(
    private readonly operation: Operation,
    private readonly work: Work,
  ) {
    this.self = work.self;
    this.args = work.args;
    this.owner = work.owner;
  }

  start(): Promise<unknown> {
    const call = this.operation.createCall(this);
    const outcome = this.operation.run(call);
    // A method that waits for its turn has yet to show what it returns.
    if (this.query || !this.hasRun) return this.lazily(call, outcome);
    this.isAwaited = true;
    return outcome;
  }

  run(attempt: Attempt): unknown {
    this.hasRun = true;
    const result = this.takeQuery() ?? this.work.run(attempt);
    if (this.isAwaited || !isLazyQuery(result)) return result;
    this.query = result;
    return this.startIfAwaited(attempt.call);
  }

  adopt(substitute: unknown): unknown {
    return this.work.adopt ? this.work.adopt(substitute) : substitute;
  }

  /** The call does not wait for a caller who may never come, since it holds a permit and a timer. */
  private async startIfAwaited(call: Call): Promise<unknown> {
    await Promise.resolve();
    if (!this.isAwaited) await new Promise((resolve) => nodeProcess.nextTick(resolve));
    if (this.isAwaited && this.query) return this.takeQuery();
    const error = new QueryNotAwaited('The query was not awaited');
    call.overrule(error, { kind: 'cancelled', category: 'control-flow', delivery: 'not-sent' });
    throw error;
  }

  private lazily(call: Call, outcome: Promise<unknown>): Promise<unknown> {
    const first = outcome.catch((error: unknown) => {
      if (error instanceof QueryNotAwaited) return NOT_RUN;
      throw error;
    });
    let result: Promise<unknown> | undefined;
    const then: Promise<unknown>['then'] = (onValue, onError) => {
      this.isAwaited = true;
      if (this.refined) result ??= Promise.resolve(this.refined);
      result ??= Promise.prototype.then.call(first, (value: unknown) =>
        value === NOT_RUN ? this.operation.execute(this) : value,
      );
      return result.then(onValue, onError);
    };
    if (this.query) Object.setPrototypeOf(first, this.membersOf(this.query));
    return Object.defineProperties(first, {
      constructor: { value: LazyPromise },
      // oxlint-disable-next-line unicorn/no-thenable -- It tells when the caller awaits.
      then: { value: then, writable: true, configurable: true },
      [Symbol.toStringTag]: { value: PRISMA_TAG },
      requestTransaction: {
        value: (batch: unknown) => {
          // From here the batch reports any failure.
          void Promise.prototype.then.call(first, undefined, () => undefined);
          return this.joinBatch(call, batch);
        },
      },
    });
  }

  /** A prototype that adds the query's own members, such as `where`, to those of a promise. */
  private membersOf(query: unknown): object {
    const get = (promise: object, key: string | symbol): unknown => {
      if (typeof key === 'symbol' || key in promise) return read(promise, key);
      const member = read(query, key);
      if (typeof member !== 'function') return member;
      return (...args: unknown[]): unknown => {
        this.refined ??= this.takeQuery();
        return Reflect.apply(member, query, args);
      };
    };
    return new Proxy(Object.create(Promise.prototype) as object, { get });
  }

  /** No policy may repeat or replace one part of a batch. A throw here leaves the whole batch unsent. */
  private joinBatch(call: Call, batch: unknown): unknown {
    if (!this.hasRun && !call.failure && !call.isOver) {
      call.root.abort({
        reason: new QueryNotAwaited('A batch took the query'),
        cause: 'signal',
        isInherited: false,
      });
      this.hasRun = true;
      this.query = this.work.run(call.root);
    }
    const query = this.takeQuery();
    if (isPrismaQuery(query)) return query.requestTransaction(batch);
    throw new ProgrammingException(
      `${this.operation.name} has no query to give to $transaction([…]): it returned none, was refused, or was awaited before.`,
      { cause: call.failure?.error },
    );
  }

  private takeQuery(): unknown {
    const { query } = this;
    this.query = undefined;
    return query;
  }
}
