import { createHash } from 'node:crypto';
import { types } from 'node:util';
import { callMethod, isObject, read, readText } from '../../../platform/src/internal.js';
import { isLive, isPlain } from './live-objects.js';

export type Key = string | symbol;

/** What one object of data holds directly. */
export interface Contents {
  /** The name of each value, if they have names. */
  readonly keys?: readonly Key[];
  readonly values: readonly unknown[];
}

const COLLECTIONS = /^(Map|Set|URLSearchParams|Headers|FormData)$/;
/** An emitter's listeners, and a lazy relation that TypeORM has read. */
const BOOKKEEPING = /^(_events|_eventsCount|_maxListeners|__\w+__)$/;
/** Listing an array's named fields makes a string of each index, which is too slow for a long one. */
const MAX_LENGTH_WITH_FIELDS = 1_000;

/** `undefined` for what is no data, such as a client or a request. No getter of a field is run. */
export function contentsOf(object: object): Contents | undefined {
  if (Array.isArray(object)) return itemsOf(object);
  // GraphQL's `info` describes the request.
  if (isPlain(object)) return 'fieldNodes' in object ? undefined : dataFieldsOf(object);
  return builtInContentsOf(object) ?? entityContentsOf(object) ?? instanceContentsOf(object);
}

function builtInContentsOf(object: object): Contents | undefined {
  const tag = readText(object, Symbol.toStringTag);
  if (tag === undefined) return undefined;
  if (tag === 'URL') return { values: [read(object, 'href')] };
  if (COLLECTIONS.test(tag)) {
    const entries = (object as Map<unknown, unknown>).entries();
    return { values: Array.from(entries).flat() };
  }
  const bytes = types.isAnyArrayBuffer(object) ? new Uint8Array(object) : object;
  if (!ArrayBuffer.isView(bytes)) return undefined;
  const hash = createHash('sha256').update(bytes as Uint8Array);
  return { values: [bytes.byteLength, hash.digest('base64')] };
}

/** Only the columns count, less those that the ORM stamps anew before each save. */
function entityContentsOf(object: object): Contents | undefined {
  const columns = read(object, 'dataValues');
  if (isObject(columns)) {
    const stamps = Object.values(read(object, 'constructor', '_timestampAttributes') ?? {});
    return fieldsOf(columns, (key) => !stamps.includes(key));
  }
  const [document, schema] = [read(object, '_doc'), read(object, '$__schema')];
  if (isObject(document) && schema) {
    const stamps = [
      read(schema, '$timestamps', 'createdAt'),
      read(schema, '$timestamps', 'updatedAt'),
      read(schema, 'options', 'versionKey'),
    ];
    return fieldsOf(document, (key) => !stamps.includes(key));
  }
  // A BullMQ job.
  return Object.hasOwn(object, 'attemptsMade') && 'updateData' in object
    ? fieldsOf(object, (key) => key === 'data')
    : undefined;
}

function instanceContentsOf(object: object): Contents | undefined {
  if (types.isRegExp(object)) return { values: [object.lastIndex] };
  // The date libraries fill caches when they are read.
  const isDate = 'toISOString' in object || 'isLuxonDateTime' in object;
  return isDate
    ? { values: [callMethod(object, 'valueOf')] }
    : dataFieldsOf(object, (key) => !BOOKKEEPING.test(key));
}

function itemsOf(list: readonly unknown[]): Contents {
  const values = Array.from(list);
  const names = list.length <= MAX_LENGTH_WITH_FIELDS ? Object.keys(list).slice(list.length) : [];
  for (const name of names) values.push(name, valueOf(list, name));
  return { values };
}

function dataFieldsOf(object: object, counts?: (key: string) => boolean): Contents | undefined {
  const fields = fieldsOf(object, counts);
  return isLive(object, fields.values) ? undefined : fields;
}

function fieldsOf(object: object, counts?: (key: string) => boolean): Contents {
  const keys: Key[] = counts ? Object.keys(object).filter(counts) : Object.keys(object);
  for (const symbol of Object.getOwnPropertySymbols(object))
    if (Object.prototype.propertyIsEnumerable.call(object, symbol)) keys.push(symbol);
  return { keys, values: keys.map((key) => valueOf(object, key)) };
}

const valueOf = (object: object, key: Key): unknown => Object.getOwnPropertyDescriptor(object, key)?.value;
