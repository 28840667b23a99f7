// What a client's error says about its connection. The tables of `errors` know the rest.
import { classifyFully } from '../../../errors/src/internal.js';
import { readInteger, readText } from '../../../platform/src/internal.js';

/** PostgreSQL's code and MySQL's numbers for a server that is starting or stopping. One that is full is not dialled again. */
const NOT_READY = new Set<unknown>(['57P03', 1047, 3032]);

/** The client's own limits, and the app's own `end()`. They say nothing of the server. */
const CLIENTS_OWN = new Set<unknown>([
  'Connection terminated',
  'No connections available.',
  'Queue limit reached.',
]);

/** No host is there to refuse the connection. */
const NO_REPLY = new Set<unknown>(['ETIMEDOUT', 'EHOSTUNREACH', 'EHOSTDOWN', 'ENETUNREACH']);

function deliveryIfUnavailable(error: unknown): string | undefined {
  if (CLIENTS_OWN.has(readText(error, 'message')) || readInteger(error, 'response', 'status'))
    return undefined;
  const { category, delivery } = classifyFully(error);
  return category === 'unavailable' ? delivery : undefined;
}

/** For an error from opening a connection: whether the server is down or starting. */
export function isRefusal(error: unknown): boolean {
  const delivery = deliveryIfUnavailable(error);
  if (delivery !== 'rejected') return delivery !== undefined;
  return NOT_READY.has(readText(error, 'code')) || NOT_READY.has(readInteger(error, 'errno'));
}

/** Whether a connection broke under a call. */
export function isLostConnection(error: unknown): boolean {
  return deliveryIfUnavailable(error) === 'unknown';
}

/** Whether a probe's error is as good as silence. Any other, such as a refusal, is no sign of a freeze. */
export function isSilence(error: unknown): boolean {
  return NO_REPLY.has(codeOf(error));
}

export function codeOf(error: unknown): string | undefined {
  return readText(error, 'code') ?? readText(error, 'cause', 'code');
}
