// Anything can be thrown, so these read it without trusting getters, proxies or cycles.
import { types } from 'node:util';

const MAX_TEXT_LENGTH = 2_000;
const MAX_CLASS_DEPTH = 8;
const MAX_CAUSES = 16;

export function isObject(value: unknown): value is object {
  return (typeof value === 'object' && value !== null) || typeof value === 'function';
}

/** Of this realm or another. A proxy's trap can make it throw. */
export function isError(value: unknown): boolean {
  return types.isNativeError(value) || value instanceof Error;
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

/** An error's message, less the statement that Knex puts before it. */
export function readDriverMessage(error: unknown): string | undefined {
  const message = read(error, 'message');
  return typeof message === 'string' ? message.slice(-MAX_TEXT_LENGTH).split(' - ').at(-1) : undefined;
}

export function readInteger(value: unknown, ...path: readonly PropertyKey[]): number | undefined {
  const found = read(value, ...path);
  return Number.isInteger(found) ? (found as number) : undefined;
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

/** `cause`, and its forerunners in TypeORM, Sequelize, Stripe, node-redis, GraphQL, the ai SDK, Neon, and Nest's RpcException and RabbitMQ client. */
const CAUSE_KEYS = [
  'cause',
  'driverError',
  'original',
  'detail',
  'originalError',
  'lastError',
  'sourceError',
  'error',
  'err',
] as const;

/** The error that this one wraps. */
export function causeOf(value: unknown): unknown {
  return CAUSE_KEYS.map((key) => read(value, key)).find((found, index) =>
    index === 0 ? found != null : typeof read(found, 'message') === 'string',
  );
}

/** axios says "canceled" whatever its signal's reason, even a timeout. */
export function hiddenAbortReasonOf(error: unknown): unknown {
  return readText(error, 'code') === 'ERR_CANCELED' ? read(error, 'config', 'signal', 'reason') : undefined;
}

/** The error, then each one that it wraps. */
export function causeChain(error: unknown): unknown[] {
  const chain = [error];
  for (let cause = causeOf(error); cause != null && !chain.includes(cause); cause = causeOf(cause)) {
    if (chain.push(cause) > MAX_CAUSES) break;
  }
  return chain;
}

export function isAsyncIterable(value: unknown): value is AsyncIterable<unknown> {
  return typeof value === 'object' && value !== null && Symbol.asyncIterator in value;
}

/** An error's class, for a warning. Its message is left out because it may quote input. */
export function errorClassName(error: unknown): string {
  const name = readText(error, 'constructor', 'name') ?? typeof error;
  return /^[\w$]{1,64}$/.test(name) ? name : 'Error';
}
