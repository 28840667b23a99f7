import type { ArgumentsHost } from '@nestjs/common';
import { callMethod, isObject, read, readText } from '../../../platform/src/internal.js';

/** A message's headers by their names in lower case, where its transport has some: gRPC, NATS, Kafka, RabbitMQ and, since Nest 12, the others. */
export function headersIn(context: unknown): Readonly<Record<string, unknown>> {
  const [message, nats] = [callMethod(context, 'getMessage'), callMethod(context, 'getHeaders')];
  const natsNames = callMethod(nats, 'keys');
  const headers = Array.isArray(natsNames)
    ? Object.fromEntries(natsNames.map((name: string) => [name, callMethod(nats, 'get', name)]))
    : (callMethod(context, 'getMap') ??
      read(message, 'headers') ??
      read(message, 'properties', 'headers') ??
      callMethod(context, 'getMetadata'));
  return Object.fromEntries(
    Object.entries(isObject(headers) ? headers : {}).map(([name, value]) => [name.toLowerCase(), value]),
  );
}

/** The pattern, topic, subject, channel or gRPC method that a message came by. */
export function patternOf(host: ArgumentsHost): string | undefined {
  const context: unknown = host.getArgByIndex(1);
  return ['getPattern', 'getTopic', 'getSubject', 'getChannel']
    .map((name) => callMethod(context, name))
    .concat(callMethod(host.getArgByIndex(2), 'getPath'))
    .find((found) => typeof found === 'string');
}

/** What is the same in each delivery of one message, and in no other. A payload or a request id may be shared by several. */
export function messageKeyOf(context: unknown): string | undefined {
  const message = callMethod(context, 'getMessage');
  const offset = readText(message, 'offset');
  const place =
    offset && [callMethod(context, 'getTopic'), callMethod(context, 'getPartition'), offset].join('/');
  // Nest's Kafka parser makes a number or an object of a header that looks like one.
  const given = headersIn(context)['idempotency-key'] ?? read(message, 'properties', 'messageId') ?? place;
  const text =
    isObject(given) && !Buffer.isBuffer(given) ? JSON.stringify(given) : String((given ?? '') as string);
  return text || undefined;
}
