import { isObject, wrap } from '../../../platform/src/internal.js';
import { reportingThrow, whenSettled } from '../base/outcome.js';
import { promiseClasses } from '../base/promise-classes.js';
import { RowWaits } from '../base/row-waits.js';
import type { Watch } from '../base/watch.js';

interface Query {
  cursorFn?: (...args: unknown[]) => unknown;
  forEachFn?: (...args: unknown[]) => unknown;
}

const ORDINARY = { writable: true, configurable: true };

/** The channels of postgres.js do not tell of a cursor or of a row callback, so those are followed on its queries. */
export class PostgresJsCursors {
  /** Set while a statement with a cursor or a row callback is being announced. */
  starting: RowWaits | undefined;
  private readonly iterated = new WeakSet<Query>();

  constructor(private readonly watch: Watch) {
    for (const { prototype } of promiseClasses()) this.findQueryClass(prototype);
  }

  /** The class is not exported, and may be bundled. It extends `Promise`, and its constructor sets this field. */
  private findQueryClass(promisePrototype: object): void {
    const watchClass = (prototype: object): void => this.watchQueryClass(prototype);
    function set(this: object, value: unknown): void {
      Reflect.defineProperty(this, 'cursorFn', { ...ORDINARY, enumerable: true, value });
      if ('cursor' in this) watchClass(Object.getPrototypeOf(this) as object);
    }
    Reflect.defineProperty(promisePrototype, 'cursorFn', { set, configurable: true });
    this.watch.onStop(() => {
      if (Object.getOwnPropertyDescriptor(promisePrototype, 'cursorFn')?.set === set)
        Reflect.deleteProperty(promisePrototype, 'cursorFn');
    });
  }

  private watchQueryClass(prototype: object): void {
    const { watch } = this;
    // Hides the setter from later queries.
    Reflect.defineProperty(prototype, 'cursorFn', ORDINARY);
    watch.onStop(() => Reflect.deleteProperty(prototype, 'cursorFn'));
    watch.wrap<Query>(prototype, 'cursor', (query, args, cursor) => {
      const result = cursor.apply(query, args);
      if (result !== query && isObject(result)) this.followIterable(query, result);
      return result;
    });
    watch.wrap<Query>(prototype, 'run', (query, args, run) => {
      this.starting = query.cursorFn || query.forEachFn ? this.followCallbacks(query) : undefined;
      try {
        return run.apply(query, args);
      } finally {
        this.starting = undefined;
      }
    });
  }

  private followIterable(query: Query, iterable: object): void {
    this.iterated.add(query);
    wrap(iterable, Symbol.asyncIterator, (self, args, iterate) => {
      const iterator = iterate.apply(self, args) as object;
      RowWaits.ofMethod(this.watch.context)?.followCalls(iterator, ['next']);
      return iterator;
    });
  }

  private followCallbacks(query: Query): RowWaits | undefined {
    const rows = RowWaits.ofMethod(this.watch.context);
    if (!rows || this.iterated.has(query)) return rows;
    const { cursorFn, forEachFn } = query;
    const waitAgain = (): void => rows.begin();
    if (forEachFn) query.forEachFn = (...args) => rows.deliver(() => forEachFn.apply(query, args));
    if (cursorFn)
      query.cursorFn = (...args) => {
        rows.end();
        return rows.inMethod(() =>
          whenSettled(
            reportingThrow(waitAgain, () => cursorFn.apply(query, args)),
            waitAgain,
          ),
        );
      };
    rows.begin();
    return rows;
  }
}
