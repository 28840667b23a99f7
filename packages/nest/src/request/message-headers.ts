import { callMethod, isObject, read } from '../../../errors/src/internal.js';

/** A message's headers by their names in lower case, where its transport has some: gRPC, NATS, Kafka or RabbitMQ. */
export function headersIn(context: unknown): Readonly<Record<string, unknown>> {
  const [message, nats] = [callMethod(context, 'getMessage'), callMethod(context, 'getHeaders')];
  const natsNames = callMethod(nats, 'keys');
  const headers = Array.isArray(natsNames)
    ? Object.fromEntries(natsNames.map((name: string) => [name, callMethod(nats, 'get', name)]))
    : (callMethod(context, 'getMap') ?? read(message, 'headers') ?? read(message, 'properties', 'headers'));
  return Object.fromEntries(
    Object.entries(isObject(headers) ? headers : {}).map(([name, value]) => [name.toLowerCase(), value]),
  );
}
