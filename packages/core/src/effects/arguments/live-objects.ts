import { types } from 'node:util';
import { read } from '../../../../errors/src/internal.js';

/** Each entry lists methods that an object must have together. */
type Signatures = readonly (readonly string[])[];

/** A connection, a pool, a transaction, an SDK, or Nest's context of a request. */
const CLIENTS: Signatures = [
  ['query'],
  ['$queryRaw'],
  ['command'],
  ['transaction'],
  ['rollback'],
  ['connect'],
  ['disconnect'],
  ['request'],
  ['get', 'post'],
  ['send', 'destroy'],
  ['getArgs'],
];

/** An emitter, a signal, a promise, an Observable, a DataLoader or a span. */
const OTHERS: Signatures = [
  ['on', 'emit'],
  ['addEventListener'],
  ['then'],
  ['subscribe', 'pipe'],
  ['load', 'loadMany'],
  ['spanContext'],
];

const hasAnyOf = (object: object, signatures: Signatures): boolean =>
  signatures.some((names) => names.every((name) => typeof read(object, name) === 'function'));

export const isLogger = (object: object): boolean => hasAnyOf(object, [['warn', 'error']]);

type Kind = 'client' | 'other' | 'data';

function kindByMethods(object: object): Kind {
  if (hasAnyOf(object, CLIENTS)) return 'client';
  // Built-in classes and GraphQL's have a tag, and keep their state out of sight.
  const hasTag = read(object, Symbol.toStringTag) !== undefined;
  return hasTag || isLogger(object) || hasAnyOf(object, OTHERS) ? 'other' : 'data';
}

const classes = new WeakMap<object, { readonly kind: Kind; readonly hasMethods: boolean }>();

function classOf(object: object): { readonly kind: Kind; readonly hasMethods: boolean } | undefined {
  const prototype = Object.getPrototypeOf(object) as object | null;
  if (!prototype) return undefined;
  let known = classes.get(prototype);
  if (!known) {
    const hasMethods = !isPlain(object) && Object.getOwnPropertyNames(prototype).length > 1;
    classes.set(prototype, (known = { kind: kindByMethods(prototype), hasMethods }));
  }
  return known;
}

export function isPlain(object: object): boolean {
  const prototype = Object.getPrototypeOf(object) as object | null;
  return prototype === null || Object.getPrototypeOf(prototype) === null;
}

/** Whether the object's class says that it changes by itself, or by being used. */
export function isOfLiveClass(object: object): boolean {
  const kind = types.isProxy(object) ? kindByMethods(object) : classOf(object)?.kind;
  return kind !== undefined && kind !== 'data';
}

/** The same, by its own fields: it has such methods of its own, or is a service that is built on a client. */
export function hasLiveFields(object: object, fields: readonly unknown[]): boolean {
  if (fields.some((field) => typeof field === 'function') && kindByMethods(object) !== 'data') return true;
  return classOf(object)?.hasMethods === true && fields.some(isClient);
}

const isClient = (value: unknown): boolean =>
  typeof value === 'object' && value !== null && classOf(value)?.kind === 'client';
