import { firstFound, table } from '../verdict/table.js';
import { namesOf, read, readText } from '../verdict/thrown-value.js';
import type { FullVerdict } from '../verdict/verdict.js';
import {
  BAD_ANSWER,
  BAD_COMMAND,
  BROKEN,
  CONTENDED,
  DECLINED,
  INTERRUPTED,
  LOCKED_OUT,
  TIMED_OUT,
  TURNED_AWAY,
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

/** kafkajs retries by itself, and a batch can land in part, so none of its errors proves that nothing was done. */
export function recogniseKafka(error: object): FullVerdict | undefined {
  const names = namesOf(error);
  if (!names.includes('KafkaJSError')) return undefined;
  const found = byKafkaType(readText(error, 'type') ?? readText(error, 'cause', 'type'));
  if (found) return { ...found, delivery: 'unknown' };
  if (names.some((name) => name.includes('Timeout'))) return TIMED_OUT;
  return read(error, 'retriable') === true || names.includes('KafkaJSNumberOfRetriesExceeded')
    ? INTERRUPTED
    : BROKEN;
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
  [BAD_COMMAND, [501, 502, 503, 504, 505, 540]],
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
  [TURNED_AWAY, ['503', 'NoRespondersError']],
  [TIMED_OUT, ['TIMEOUT', 'CONNECTION_TIMEOUT']],
  [INTERRUPTED, ['CONNECTION_CLOSED', 'CONNECTION_DRAINING', 'DISCONNECT', 'ClosedConnectionError',
    'DrainingConnectionError']],
  [LOCKED_OUT, ['AUTHORIZATION_VIOLATION', 'AUTHENTICATION_EXPIRED', 'PERMISSIONS_VIOLATION',
    'UserAuthenticationExpiredError', 'PermissionViolationError']],
  [DECLINED, ['MAX_PAYLOAD_EXCEEDED', 'BAD_SUBJECT', 'InvalidSubjectError']],
);

export function recogniseNats(error: object): FullVerdict | undefined {
  const names = namesOf(error);
  return names.includes('NatsError') ? byNatsCode(readText(error, 'code')) : firstFound(names, byNatsCode);
}

/** Nest's `ClientProxy` rejects with what the other side sent, which is data and not an `Error`. */
export function recogniseRemoteAnswer(error: object): FullVerdict | undefined {
  const message = readText(error, 'message');
  if (readText(error, 'status') !== 'error' || message === undefined || namesOf(error).includes('Error'))
    return undefined;
  // Nest's words for anything but an RpcException.
  return message === 'Internal server error' ? BAD_ANSWER : DECLINED;
}
