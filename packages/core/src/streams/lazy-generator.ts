import { isAsyncIterable } from '../../../platform/src/internal.js';

type Iterator = AsyncGenerator<unknown, unknown, unknown>;

/**
 * A function that returns a generator has the type of an `async function*`, and we learn what it is only by running
 * it. So its outcome is also a generator, for a caller that believes the type.
 */
export function alsoAsGenerator(outcome: Promise<unknown>): Promise<unknown> {
  let opened: Promise<Iterator> | undefined;
  const open = (): Promise<Iterator> => (opened ??= outcome.then(iteratorOf));
  const generator = {
    next: async (sent?: unknown) => (await open()).next(sent),
    return: async (value?: unknown) => (await open()).return?.(value) ?? { done: true, value },
    throw: async (error: unknown) => (await open()).throw?.(error) ?? Promise.reject(error),
    [Symbol.asyncIterator]: () => generator,
  };
  return Object.assign(outcome, generator);
}

/** A fallback may have answered with one value. */
function iteratorOf(result: unknown): Iterator {
  if (isAsyncIterable(result)) return result[Symbol.asyncIterator]() as Iterator;
  return (async function* () {
    yield result;
  })();
}
