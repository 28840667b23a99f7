import { types } from 'node:util';
import { crc32 } from 'node:zlib';
import { callMethod, isObject, read, readText } from '../../../../errors/src/internal.js';
import { hasLiveFields, isOfLiveClass, isPlain } from './live-objects.js';

/** What one object of data holds directly. */
export interface Contents {
  /** The name of each value, if they have names. */
  readonly keys?: readonly string[];
  readonly values: readonly unknown[];
}

const COLLECTIONS = /^(Map|Set|URLSearchParams|Headers|FormData)$/;
/** TypeORM keeps a lazy relation that was read in such a field. */
const RELATION_CACHE = /^__\w+__$/;

/** `undefined` for what is no data, such as a client or a request. No getter of a field is run. */
export function contentsOf(object: object): Contents | undefined {
  if (Array.isArray(object)) return { values: Array.from(object as unknown[]) };
  // GraphQL's `info` describes the request.
  if (isPlain(object))
    return 'fieldNodes' in object || isOfLiveClass(object) ? undefined : dataFieldsOf(object);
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
  return ArrayBuffer.isView(bytes) ? { values: [bytes.byteLength, crc32(bytes as Uint8Array)] } : undefined;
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
  if (isOfLiveClass(object)) return undefined;
  // The date libraries fill caches when they are read.
  const isDate = types.isDate(object) || 'toISOString' in object || 'isLuxonDateTime' in object;
  return isDate
    ? { values: [callMethod(object, 'valueOf')] }
    : dataFieldsOf(object, (key) => !RELATION_CACHE.test(key));
}

function dataFieldsOf(object: object, counts?: (key: string) => boolean): Contents | undefined {
  const fields = fieldsOf(object, counts);
  return hasLiveFields(object, fields.values) ? undefined : fields;
}

function fieldsOf(object: object, counts?: (key: string) => boolean): Contents {
  const keys = counts ? Object.keys(object).filter(counts) : Object.keys(object);
  return { keys, values: keys.map((key): unknown => Object.getOwnPropertyDescriptor(object, key)?.value) };
}
