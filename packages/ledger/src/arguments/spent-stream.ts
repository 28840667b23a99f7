import { Readable } from 'node:stream';
import { isObject, read } from '../../../platform/src/internal.js';

const MAX_VALUES_PER_ARGUMENT = 100;

/** Whether an argument, or a value directly inside one, is a stream that a second attempt could not read whole. */
export function hasSpentStream(args: readonly unknown[]): boolean {
  return args.some(
    (argument) => !isParsedRequest(argument) && (isSpent(argument) || valuesIn(argument).some(isSpent)),
  );
}

function valuesIn(argument: unknown): unknown[] {
  // The insides of a request or a socket are streams that the method never read.
  if (!isObject(argument) || ArrayBuffer.isView(argument) || typeof read(argument, 'on') === 'function')
    return [];
  return Object.keys(argument)
    .slice(0, MAX_VALUES_PER_ARGUMENT)
    .map((key) => read(argument, key));
}

/** A generator, or what `map.values()` gives. None can say whether it has started. */
export function isIterator(value: object): boolean {
  const isIterable = read(value, Symbol.iterator) ?? read(value, Symbol.asyncIterator);
  // Express gives its request a `next`.
  return (
    isIterable !== undefined && typeof read(value, 'next') === 'function' && !(value instanceof Readable)
  );
}

export function isSpent(value: unknown): boolean {
  if (!isObject(value)) return false;
  if (isIterator(value)) return true;
  if (typeof read(value, 'getReader') === 'function')
    return read(value, 'locked') === true || Readable.isDisturbed(value as Readable);
  // Fetch's Request and Response, and the form-data package.
  if (read(value, 'bodyUsed') === true || read(value, '_released') === true) return true;

  return read(value, 'readableDidRead') === true || read(value, 'readableAborted') === true;
}

/** A route's request, whose body the framework has already turned into a value. */
function isParsedRequest(value: unknown): boolean {
  const isRequest = (read(value, 'httpVersion') ?? read(value, 'raw', 'httpVersion')) !== undefined;
  return isRequest && read(value, 'body') !== undefined;
}
