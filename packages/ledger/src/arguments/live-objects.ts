import { Stream } from 'node:stream';
import { types } from 'node:util';
import { read } from '../../../platform/src/internal.js';

/** Each entry lists methods that an object must have together. */
type Signatures = readonly (readonly string[])[];

const LOGGER = ['warn', 'error'];

/** A logger, Prisma, Nest's context, a signal, a promise, an Observable, a DataLoader or a span. */
const NEVER_DATA: Signatures = [
  LOGGER,
  ['$queryRaw'],
  ['getArgs'],
  ['addEventListener'],
  ['then'],
  ['subscribe', 'pipe'],
  ['load', 'loadMany'],
  ['spanContext'],
];

/** A connection, a pool, a transaction or an SDK. An entity may have such methods too. */
const CLIENT: Signatures = [
  ['query'],
  ['command'],
  ['transaction'],
  ['rollback'],
  ['connect'],
  ['disconnect'],
  ['request'],
  ['get', 'post'],
  ['send', 'destroy'],
];

/** How many objects are searched for a sign that one of them is a real client. */
const MAX_SEARCHED = 16;

type Kind = 'live' | 'client' | 'like-client' | 'emitter' | 'data';

const hasAll = (object: object, names: readonly string[]): boolean =>
  names.every((name) => typeof read(object, name) === 'function');

export const isLogger = (object: object): boolean => hasAll(object, LOGGER);

function kindByMethods(object: object): Kind {
  // Built-in classes and GraphQL's have a tag, and keep their state out of sight.
  if (read(object, Symbol.toStringTag) !== undefined || NEVER_DATA.some((names) => hasAll(object, names)))
    return 'live';
  const methods = CLIENT.filter((names) => hasAll(object, names)).flat();
  if (methods.some((name) => types.isAsyncFunction(read(object, name)))) return 'client';
  if (methods.length > 0) return 'like-client';
  return hasAll(object, ['on', 'emit']) ? 'emitter' : 'data';
}

interface ClassFacts {
  readonly kind: Kind;
  readonly hasMethods: boolean;
}

const PLAIN: ClassFacts = { kind: 'data', hasMethods: false };
const classes = new WeakMap<object, ClassFacts>();

function classOf(value: unknown): ClassFacts {
  if (typeof value !== 'object' || value === null || isPlain(value) || Array.isArray(value)) return PLAIN;
  const prototype = Object.getPrototypeOf(value) as object;
  let facts = classes.get(prototype);
  if (!facts) {
    facts = { kind: kindByMethods(prototype), hasMethods: Object.getOwnPropertyNames(prototype).length > 1 };
    classes.set(prototype, facts);
  }
  return facts;
}

export function isPlain(object: object): boolean {
  const prototype = Object.getPrototypeOf(object) as object | null;
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Whether the object changes by itself or by being used, so that its fields are no data. */
export function isLive(object: object, fields: readonly unknown[]): boolean {
  const hasOwnMethods = types.isProxy(object) || fields.some((field) => typeof field === 'function');
  const { kind: classKind, hasMethods } = classOf(object);
  const kind = hasOwnMethods ? kindByMethods(object) : classKind;
  if (kind === 'live' || kind === 'client') return true;
  if (classKind !== 'data' && isConnected(object)) return true;
  // A service or a repository that is built on a client.
  return hasMethods && fields.some(isClient);
}

function isClient(value: unknown): boolean {
  const { kind } = classOf(value);
  return kind === 'client' || (kind === 'like-client' && isConnected(value as object));
}

/** A real client holds a socket, a callback or another client, where an entity that looks like one holds data. */
function isConnected(object: object): boolean {
  const found = new Set([object]);
  for (const each of found) {
    for (const { value } of Object.values<{ value?: unknown }>(Object.getOwnPropertyDescriptors(each))) {
      const { kind } = classOf(value);
      if (typeof value === 'function' || value instanceof Stream || kind === 'client') return true;
      if (kind === 'like-client' && !found.has(value as object)) return true;
      if (kind === 'emitter' && found.size < MAX_SEARCHED) found.add(value as object);
    }
  }
  return false;
}
