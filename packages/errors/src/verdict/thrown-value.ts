// Anything can be thrown, so these read it without trusting getters, proxies or cycles.
import { types } from 'node:util';
import { read, readText } from '../../../platform/src/internal.js';

const MAX_TEXT_LENGTH = 2_000;
const MAX_CAUSES = 16;

/** Whether the value is an `Error`, of this realm or another. A proxy's trap can make this throw. */
export function isError(value: unknown): boolean {
  return types.isNativeError(value) || value instanceof Error;
}

/** An error's message, less the statement that Knex puts before it. */
export function readDriverMessage(error: unknown): string | undefined {
  const message = read(error, 'message');
  return typeof message === 'string' ? message.slice(-MAX_TEXT_LENGTH).split(' - ').at(-1) : undefined;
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

/** An error's class, for a warning. Its message is left out because it may quote input. */
export function errorClassName(error: unknown): string {
  const name = readText(error, 'constructor', 'name') ?? typeof error;
  return /^[\w$]{1,64}$/.test(name) ? name : 'Error';
}

/** The same with the first code in its chain of causes, such as `TypeError (ECONNREFUSED)` for a failed `fetch`. */
export function errorClassAndCode(error: unknown): string {
  const codes = causeChain(error).map((each) => readText(each, 'code') ?? '');
  const code = codes.find((each) => /^[A-Z\d_]{1,64}$/.test(each));
  return code ? `${errorClassName(error)} (${code})` : errorClassName(error);
}
