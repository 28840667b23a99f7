import { ConfigurationError } from '../errors/exceptions/configuration-error.js';
import type { Abort, Attempt } from './attempt.js';
import type { Call } from './call.js';

/** Hears how a stream's values flow, from its first value on. */
export interface Pace {
  /** The consumer is ready for the next value. */
  onWait(): void;
  onValue(): void;
}

/** For a policy that would have to give one stream to two readers, or choose between two streams. */
export function streamRefusal(place: string): ConfigurationError {
  return new ConfigurationError(
    `${place}: it cannot guard a stream; remove it, or return a promise of the whole result.`,
  );
}

/** Tells a stream of its attempt's abort, after the policies have heard of it. */
export function followAbort(attempt: Attempt, onAbort: (reason: unknown) => void): void {
  const { interrupt } = attempt;
  attempt.interrupt = (reason) => {
    interrupt?.(reason);
    onAbort(reason);
  };
}

export const consumerLeft = (): Abort => ({
  reason: new DOMException('The consumer left', 'AbortError'),
  cause: 'signal',
  isInherited: false,
});

/** A stream broke after its first value. No policy can mend that, but those that watch its end will see it. */
export function failMidway(attempt: Attempt, error: unknown): void {
  attempt.call.delivery = 'unknown';
  // Its values have been used, so no enclosing call may ask for them again.
  attempt.call.isFinal = true;
  for (let each: Attempt | undefined = attempt; each; each = each.outer) each.midwayFailure = { error };
}

/** Says once that the policies end where the stream begins. */
export function warnOfUnguardedStream({ operation: { name, runtime } }: Call): void {
  runtime.warnings.once(
    `stream ${name}`,
    () =>
      `${name} resolves to a stream, so it is guarded only until then. To guard the whole stream, make it an ` +
      '`async *` method that ends in `yield* await …`.',
  );
}

export function isAsyncIterable(value: unknown): value is AsyncIterable<unknown> {
  return typeof value === 'object' && value !== null && Symbol.asyncIterator in value;
}
