import { createCopier } from 'fast-copy';
import { read } from '../errors/verdict/thrown-value.js';

type Copy = <Value>(value: Value) => Value;

/** A deep copy that shares, and does not copy, each object whose prototype fails the test. */
function copier(canCopy: (prototype: object) => boolean): Copy {
  return createCopier({
    methods: {
      object(object, state) {
        const prototype = state.prototype as object | null;
        if (prototype && Object.getPrototypeOf(prototype) !== null && !canCopy(prototype)) return object;
        const copy = Object.create(prototype) as Record<string, unknown>;
        state.cache.set(object, copy);
        for (const key of Reflect.ownKeys(object)) {
          const property = Object.getOwnPropertyDescriptor(object, key)!;
          if ('value' in property)
            Object.assign(property, {
              value: state.copier(property.value, state) as unknown,
              writable: true,
            });
          Object.defineProperty(copy, key, { ...property, configurable: true });
        }
        return copy;
      },
    },
  });
}

/** As written, and as TypeScript compiles them for older targets. */
const PRIVATE_FIELD = /\.#[\w$]|__classPrivateField/;
const copyable = new WeakMap<object, boolean>();

/** No copy can carry private fields, and an emitter is a live thing such as a socket. */
function isCopyable(prototype: object): boolean {
  let known = copyable.get(prototype);
  if (known === undefined) {
    const parent = Object.getPrototypeOf(prototype) as object | null;
    known =
      !parent ||
      (!PRIVATE_FIELD.test(String(read(prototype, 'constructor'))) &&
        !Object.hasOwn(prototype, 'emit') &&
        isCopyable(parent));
    copyable.set(prototype, known);
  }
  return known;
}

export const copyPlainData = copier(() => false);
export const copyKeepingClasses = copier(isCopyable);
