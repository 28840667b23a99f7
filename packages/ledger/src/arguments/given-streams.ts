import { Stream } from 'node:stream';
import { processWide, read, readText, wrap } from '../../../platform/src/internal.js';
import { isLogger, isPlain } from './live-objects.js';

export interface WriteCount {
  readonly writes: number;
}

/** Node's streams and responses, a file handle, a web stream and its writer. */
const WRITING_METHODS = ['write', 'end', 'writev', 'writeFile', 'appendFile', 'getWriter'];

const counts = processWide('write-counts', () => new WeakMap<object, { writes: number }>());

/** The stream itself, or the one behind Fastify's request or reply. */
export function streamIn(object: object): object | undefined {
  if (isPlain(object) || Array.isArray(object)) return undefined;
  if (object instanceof Stream) return object;
  const isFileHandle = 'appendFile' in object && 'fd' in object;
  if (isFileHandle || readText(object, Symbol.toStringTag)?.startsWith('WritableStream')) return object;
  const raw = Object.hasOwn(object, 'raw') ? read(object, 'raw') : undefined;
  return raw instanceof Stream ? raw : undefined;
}

/** Counts the writes to a stream from now on, since no stream does so itself. Each stream is wrapped once. */
export function countWrites(stream: object): WriteCount | undefined {
  if (!('write' in stream || 'getWriter' in stream) || isLogger(stream) || isWaitingToBeRead(stream))
    return undefined;
  const known = counts.get(stream);
  if (known) return known;
  const count = { writes: 0 };
  counts.set(stream, count);
  for (const name of WRITING_METHODS)
    wrap(stream, name, (self, args, write) => (count.writes++, write.apply(self, args)));
  return count;
}

/** The end of a pipe, such as `file.pipe(gzip)`, is the method's input, and its source does the writing. */
function isWaitingToBeRead(stream: object): boolean {
  return (
    stream instanceof Stream && stream.listenerCount('unpipe') > 0 && read(stream, 'readableFlowing') === null
  );
}
