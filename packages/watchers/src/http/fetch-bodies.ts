import { BodyRead } from '../../../ledger/src/internal.js';
import { type Around, read, wrap } from '../../../platform/src/internal.js';
import { reportingThrow, type Outcome, whenSettled } from '../base/outcome.js';
import type { Watch } from '../base/watch.js';

export const BODY_METHODS = ['arrayBuffer', 'blob', 'bytes', 'formData', 'json', 'text'];

/** Makes a call that waits for a response body a step of whoever calls it. */
export function asBodyRead({ context }: Watch): Around<object> {
  return (self, args, original) => {
    const ledger = context.ledger();
    if (!ledger) return original.apply(self, args);
    const step = new BodyRead(ledger);
    const outcome: Outcome = (error) => step.finish(error);
    return whenSettled(
      reportingThrow(outcome, () => original.apply(self, args)),
      outcome,
    );
  };
}

/** One that the app made itself may be fed by anything. */
const isFetched = (response: object): boolean => read(response, 'type') !== 'default';

/** A body explains a wait only while it is being read, which also covers the time that inflating it takes. */
export function watchBodies(prototype: object, watch: Watch): void {
  const reading = asBodyRead(watch);
  watch.wrap(prototype, BODY_METHODS, (response, args, original) =>
    isFetched(response) ? reading(response, args, original) : original.apply(response, args),
  );

  const body = Object.getOwnPropertyDescriptor(prototype, 'body');
  if (!body?.get) return;
  function get(this: object): unknown {
    const stream = body!.get!.call(this) as object | null;
    if (stream && watch.context.ledger() && isFetched(this) && !Object.hasOwn(stream, 'getReader'))
      watchStream(stream, reading);
    return stream;
  }
  Reflect.defineProperty(prototype, 'body', { get });
  watch.onStop(() => {
    if (Object.getOwnPropertyDescriptor(prototype, 'body')?.get === get)
      Reflect.defineProperty(prototype, 'body', body);
  });
}

function watchStream(stream: object, reading: Around<object>): void {
  const watchResult =
    (method: string): Around<object> =>
    (self, args, original) => {
      const result = original.apply(self, args) as object;
      wrap(result, method, reading);
      return result;
    };
  wrap(stream, 'getReader', watchResult('read'));
  wrap(stream, Symbol.asyncIterator, watchResult('next'));
  wrap(stream, 'cancel', reading);
}
