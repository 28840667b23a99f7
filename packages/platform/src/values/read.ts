// These read a value of another library without trusting its getters, proxies or shape.

const MAX_TEXT_LENGTH = 2_000;
const MAX_CLASS_DEPTH = 8;

export function isObject(value: unknown): value is object {
  return (typeof value === 'object' && value !== null) || typeof value === 'function';
}

/** The value at `path`, or `undefined` where a step is missing or throws. */
export function read(value: unknown, ...path: readonly PropertyKey[]): unknown {
  try {
    let found = value;
    for (const key of path) {
      if (!isObject(found)) return undefined;
      found = (found as Record<PropertyKey, unknown>)[key];
    }
    return found;
  } catch {
    return undefined;
  }
}

/** The start of the string at `path`. */
export function readText(value: unknown, ...path: readonly PropertyKey[]): string | undefined {
  const found = read(value, ...path);
  return typeof found === 'string' ? found.slice(0, MAX_TEXT_LENGTH) : undefined;
}

export function readInteger(value: unknown, ...path: readonly PropertyKey[]): number | undefined {
  const found = read(value, ...path);
  return Number.isInteger(found) ? (found as number) : undefined;
}

/** The result of work that may throw, or `undefined` if it does. */
export function unlessThrown<Result>(work: () => Result): Result | undefined {
  try {
    return work();
  } catch {
    return undefined;
  }
}

/** Calls a method that may be missing or may throw. */
export function callMethod(value: unknown, name: PropertyKey, ...args: unknown[]): unknown {
  try {
    const method = read(value, name);
    return typeof method === 'function' ? Reflect.apply(method, value, args) : undefined;
  } catch {
    return undefined;
  }
}

/** The error's `name`, then its classes, most derived first. Unlike `instanceof`, names cross realms. */
export function namesOf(value: unknown): string[] {
  const names = [readText(value, 'name')];
  try {
    let prototype: unknown = Object.getPrototypeOf(value);
    for (let depth = 0; prototype && depth < MAX_CLASS_DEPTH; depth++) {
      names.push(readText(prototype, 'constructor', 'name'));
      prototype = Object.getPrototypeOf(prototype);
    }
  } catch {
    // What was found before the trap threw is all there is.
  }
  return names.filter((name) => name !== undefined);
}

export function isAsyncIterable(value: unknown): value is AsyncIterable<unknown> {
  return typeof value === 'object' && value !== null && Symbol.asyncIterator in value;
}
