// How each adapter would have serialized a value, for one that came too late to be sent.
import { callMethod, read } from '../../../platform/src/internal.js';
import type { HttpExchange } from '../request/http-exchange.js';

/** `undefined` if the app's own code has a say in it, which cannot be asked without sending. */
export function serializeAsAdapter(
  { outgoing, reply }: HttpExchange,
  status: number,
  value: object,
): string | undefined {
  if (!reply) {
    if (Object.hasOwn(outgoing, 'json') || Object.hasOwn(outgoing, 'send')) return undefined;
    return JSON.stringify(value, callMethod(read(outgoing, 'app'), 'get', 'json replacer') as undefined);
  }
  const context = Object.getOwnPropertySymbols(reply.request).find(
    ({ description }) => description === 'fastify.context',
  );
  if (!context || read(reply.request, context, 'preSerialization') !== null) return undefined;
  // A route's schema is chosen by the status.
  const { statusCode } = outgoing;
  outgoing.statusCode = status;
  const text = callMethod(reply, 'serialize', value);
  outgoing.statusCode = statusCode;
  return typeof text === 'string' ? text : undefined;
}
