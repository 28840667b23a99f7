import { firstFound, namesOf, read, readText } from '../../../platform/src/internal.js';
import { table } from '../verdict/table.js';
import { causeChain } from '../verdict/thrown-value.js';
import type { FullVerdict } from '../verdict/verdict.js';
import {
  ERROR_RESPONSE,
  BROKEN,
  BUG,
  CONTENDED,
  DECLINED,
  INTERRUPTED,
  LOCKED_OUT,
  TIMED_OUT,
  REJECTED_FOR_NOW,
  UNREACHABLE,
} from '../verdict/verdicts.js';

/** Kafka's error codes that are about the message or the client. The protocol marks the transient ones itself. */
// prettier-ignore
const byKafkaType = table<string>(
  [DECLINED, ['MESSAGE_TOO_LARGE', 'RECORD_LIST_TOO_LARGE', 'INVALID_TOPIC_EXCEPTION', 'INVALID_RECORD',
    'INVALID_TIMESTAMP', 'POLICY_VIOLATION', 'TOPIC_ALREADY_EXISTS']],
  [LOCKED_OUT, ['TOPIC_AUTHORIZATION_FAILED', 'GROUP_AUTHORIZATION_FAILED', 'CLUSTER_AUTHORIZATION_FAILED',
    'SASL_AUTHENTICATION_FAILED']],
);

const NO_CONNECTION = /^(ECONNREFUSED|ENOTFOUND|EAI_AGAIN)$/;

/** kafkajs retries by itself, and a batch can land in part, so only a first try's refusal proves that nothing was done. */
export function recogniseKafka(error: object): FullVerdict | undefined {
  const names = namesOf(error);
  if (!names.includes('KafkaJSError')) return undefined;
  const found = byKafkaType(readText(error, 'type') ?? readText(error, 'cause', 'type'));
  if (found) return { ...found, delivery: 'unknown' };
  const first = read(error, 'retryCount') === 0 ? read(error, 'cause') : error;
  if (namesOf(first).includes('KafkaJSConnectionError') && NO_CONNECTION.test(readText(first, 'code') ?? ''))
    return UNREACHABLE;
  if (names.some((name) => name.includes('Timeout'))) return TIMED_OUT;
  // A send that cannot connect again wraps the failure of that.
  const isTransient = causeChain(error).some(
    (link) => read(link, 'retriable') === true || namesOf(link).includes('KafkaJSNumberOfRetriesExceeded'),
  );
  return isTransient ? INTERRUPTED : BROKEN;
}

/** Reply codes of AMQP 0-9-1. */
const byAmqpReply = table<number>(
  // Connection forced, resource error, internal error.
  [INTERRUPTED, [320, 506, 541]],
  // Content too large, no route, no consumers, not found, precondition failed.
  [DECLINED, [311, 312, 313, 404, 406]],
  [CONTENDED, [405]],
  // Invalid path, access refused, not allowed.
  [LOCKED_OUT, [402, 403, 530]],
  // These close the connection, with whatever else was under way on it.
  [BUG, [501, 502, 503, 504, 505, 540]],
);

const AMQP_REPLY = /(?:closed(?: by server)?|failed: \w+;|terminated by server):? (\d{3}) \([A-Z_-]+\)/;

/** What amqplib and Nest's `ClientProxy` throw, with no code. */
// prettier-ignore
const byMessage = table<string>(
  [UNREACHABLE, ['Socket closed abruptly during opening handshake']],
  [INTERRUPTED, ['Connection closed', 'Channel closed', 'Channel closing', 'Connection closing', 'Unexpected close',
    'Heartbeat timeout', 'Channel ended, no reply will be forthcoming', 'channel closed', 'message nacked']],
);

export function recogniseAmqp(error: object): FullVerdict | undefined {
  const message = readText(error, 'message') ?? '';
  return byAmqpReply(Number(AMQP_REPLY.exec(message)?.[1])) ?? byMessage(message);
}

/** The `code` of version 2 of the client, and the classes of version 3. */
// prettier-ignore
const byNatsCode = table<string>(
  [UNREACHABLE, ['CONNECTION_REFUSED']],
  [REJECTED_FOR_NOW, ['503', 'NoRespondersError']],
  [TIMED_OUT, ['TIMEOUT', 'CONNECTION_TIMEOUT']],
  [INTERRUPTED, ['CONNECTION_CLOSED', 'CONNECTION_DRAINING', 'DISCONNECT', 'ClosedConnectionError',
    'DrainingConnectionError']],
  [LOCKED_OUT, ['AUTHORIZATION_VIOLATION', 'PERMISSIONS_VIOLATION', 'PermissionViolationError']],
  // The server closes the connection, whatever was under way.
  [BROKEN, ['AUTHENTICATION_EXPIRED', 'UserAuthenticationExpiredError']],
  [DECLINED, ['MAX_PAYLOAD_EXCEEDED', 'BAD_SUBJECT', 'InvalidSubjectError']],
);

export function recogniseNats(error: object): FullVerdict | undefined {
  const names = namesOf(error);
  return names.includes('NatsError') ? byNatsCode(readText(error, 'code')) : firstFound(names, byNatsCode);
}

/** The errors of Nest's own clients, some of which are bare strings. */
const BY_NEST_MESSAGE: readonly (readonly [RegExp, FullVerdict])[] = [
  [/^(Error: )?Connection lost\. Trying to reconnect/, UNREACHABLE],
  [/^Empty response\. There are no subscribers listening/, REJECTED_FOR_NOW],
  [
    /^There is no matching message handler defined in the remote service/,
    { ...LOCKED_OUT, category: 'upstream' },
  ],
];

export function recogniseNestClient(error: unknown): FullVerdict | undefined {
  const text = typeof error === 'string' ? error : (readText(error, 'message') ?? '');
  return BY_NEST_MESSAGE.find(([pattern]) => pattern.test(text))?.[1];
}

/** Nest's `ClientProxy` rejects with what the other side sent, which is data and not an `Error`. */
export function recogniseRemoteError(error: object): FullVerdict | undefined {
  const message = readText(error, 'message');
  if (readText(error, 'status') !== 'error' || message === undefined || namesOf(error).includes('Error'))
    return undefined;
  // Nest's words for anything but an RpcException.
  return message === 'Internal server error' ? ERROR_RESPONSE : DECLINED;
}
