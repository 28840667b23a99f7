// A subscription fails after its resolver has returned, where Nest calls no filter.
import { RequestScope } from '../../../core/src/internal.js';
import { callMethod } from '../../../platform/src/internal.js';
import type { FailureReporter } from '../envelope/failure-reporter.js';
import { graphqlErrorFor } from './graphql.js';

type Resolver = (...args: unknown[]) => unknown;

interface Field {
  readonly name: string;
  subscribe?: Resolver;
  resolve?: Resolver;
}

export interface Schema {
  getSubscriptionType(): { readonly name: string; getFields(): Record<string, Field> } | null | undefined;
}

const guarded = new WeakSet<Field>();

/** Gives a failure of a subscription's iterator or `resolve` the safe message and the log entry. */
export function guardSubscriptions(schema: Schema, reporter: FailureReporter): void {
  const type = schema.getSubscriptionType();
  for (const field of Object.values(type?.getFields() ?? {})) {
    if (guarded.has(field)) continue;
    guarded.add(field);
    const label = `GraphQL ${type!.name}.${field.name}`;
    const fail = (error: unknown): never => {
      throw graphqlErrorFor(error, { scope: new RequestScope(), label }, reporter);
    };
    const { subscribe, resolve } = field;
    if (subscribe) field.subscribe = async (...args) => guardIterator(await subscribe(...args), fail);
    if (resolve) field.resolve = (...args) => new Promise((done) => done(resolve(...args))).catch(fail);
  }
}

function guardIterator(source: unknown, fail: (error: unknown) => never): unknown {
  const iterator = callMethod(source, Symbol.asyncIterator) as AsyncIterator<unknown> | undefined;
  if (!iterator) return source;
  // Not a generator, whose `return` would wait for the next event.
  const safe: AsyncIterableIterator<unknown> = {
    next: () => new Promise<IteratorResult<unknown>>((done) => done(iterator.next())).catch(fail),
    return: async (value?: unknown) => (await iterator.return?.(value)) ?? { done: true, value },
    [Symbol.asyncIterator]: () => safe,
  };
  return safe;
}
