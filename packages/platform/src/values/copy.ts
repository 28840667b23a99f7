import { createCopier } from 'fast-copy';

type Copy = <Value>(value: Value) => Value;

/** A deep copy that shares, and does not copy, each instance of a class that fails the test. */
function copier(canCopy: (object: object) => boolean, checkPlain?: (object: object) => void): Copy {
  const shared = <Value extends object>(value: Value): Value => (canCopy(value), value);
  return createCopier({
    methods: {
      generator: shared,
      asyncGenerator: shared,
      object(object, state) {
        const prototype = state.prototype as object | null;
        const isPlain = !prototype || Object.getPrototypeOf(prototype) === null;
        if ((!isPlain || Symbol.asyncIterator in object) && !canCopy(object)) return object;
        checkPlain?.(object);
        const copy = Object.create(prototype) as Record<PropertyKey, unknown>;
        state.cache.set(object, copy);
        for (const key of Reflect.ownKeys(object)) {
          const property = Object.getOwnPropertyDescriptor(object, key)!;
          if ('value' in property) {
            property.value = state.copier(property.value, state) as unknown;
            property.writable = true;
          }
          property.configurable = true;
          // An assignment is several times as fast, but would run an inherited setter, such as that of `__proto__`.
          if (property.writable && property.enumerable && !(key in copy)) copy[key] = property.value;
          else Object.defineProperty(copy, key, property);
        }
        return copy;
      },
    },
  });
}

/**
 * A private field, native state, or `this` handed to a function as a key. That last is what every compiler and
 * minifier makes of private fields, where a public one is followed by its name.
 */
const HIDDEN_STATE =
  /\.#[\w$]|\[native code\]|(?<!\b(?:Object\.\w+|JSON\.stringify|bind|call|apply))\(this\s*(?:\)|,\s*[^\s"'`])/;
const copyable = new WeakMap<object, boolean>();

/** No copy can carry hidden state, and an emitter is a live thing such as a client. */
function isCopyableClass(prototype: object): boolean {
  let known = copyable.get(prototype);
  if (known === undefined) {
    const parent = Object.getPrototypeOf(prototype) as object | null;
    known =
      !parent ||
      (!functionsOf(prototype).some((each) => HIDDEN_STATE.test(Function.prototype.toString.call(each))) &&
        !Object.hasOwn(prototype, 'emit') &&
        isCopyableClass(parent));
    copyable.set(prototype, known);
  }
  return known;
}

function functionsOf(object: object): unknown[] {
  return Reflect.ownKeys(object)
    .flatMap((key): unknown[] => Object.values(Object.getOwnPropertyDescriptor(object, key)!))
    .filter((each) => typeof each === 'function');
}

/** A stream, an iterator, or a message with a body. */
function isSingleUse(object: Partial<Record<PropertyKey, unknown>>): boolean {
  if (Symbol.asyncIterator in object) return object.readableEnded !== true;
  return (
    (Symbol.iterator in object && 'next' in object) || (object.bodyUsed === false && object.body !== null)
  );
}

export const copyPlainData = copier(() => false);

function refuseCode(): never {
  throw new Error('It holds more than data');
}

/** Copies a value, or throws if it holds a method, a getter or an instance of a class, which a copy would share. */
export const copyOnlyData = copier(refuseCode, (object) => functionsOf(object).length > 0 && refuseCode());

/** Copies a value, or throws if only one caller can read it. An instance with functions of its own is shared, since they would act on the original. */
export const copyKeepingClasses = copier((object) => {
  if (isSingleUse(object as Record<PropertyKey, unknown>)) throw new Error('Only one caller can read it');
  return isCopyableClass(Object.getPrototypeOf(object) as object) && functionsOf(object).length === 0;
});
