// Nest's clients take no headers per call in a form that all transports share, so each instance is given them here.
import { AsyncLocalStorage } from 'node:async_hooks';
import { Observable } from 'rxjs';
import { Propagation } from '../../../core/src/internal.js';
import {
  type Around,
  formatAddress,
  isObject,
  namesOf,
  read,
  readText,
  type Stop,
  wrap,
} from '../../../platform/src/internal.js';

type Headers = Readonly<Record<string, string>>;

/** Nest builds a packet only once it has connected. No app pays for this store until it propagates. */
const sending = new AsyncLocalStorage<Headers>();

/** Makes a `ClientProxy` send the request id and the deadline, if all its hosts are in `to`. */
export function propagateThroughProxy(client: object, propagation: Propagation): (Stop | undefined)[] {
  if (!addressesOf(read(client, 'options') ?? client).every((address) => propagation.reaches(address)))
    return [];
  const emit: Around<object> = (self, args, original) =>
    sending.run(Propagation.headers('event'), () => original.apply(self, args));
  return [
    wrap(client, 'emit', emit),
    wrap(client, 'emitBatch', emit),
    wrap(client, 'send', (self, args, send) => {
      const source = send.apply(self, args) as Observable<unknown>;
      return new Observable((subscriber) =>
        sending.run(Propagation.headers(Infinity), () => source.subscribe(subscriber)),
      );
    }),
    addToPackets(client) ?? addWhenSerializing(client),
  ];
}

/** Since Nest 12, a packet has metadata. */
function addToPackets(client: object): Stop | undefined {
  return wrap(client, 'createPacket', (self, args, createPacket) => {
    const packet = createPacket.apply(self, args) as { metadata?: Headers };
    return Object.assign(packet, { metadata: { ...sending.getStore(), ...packet.metadata } });
  });
}

/** Before that, RabbitMQ and Kafka take headers from their serializers. */
function addWhenSerializing(client: object): Stop | undefined {
  const [names, serializer] = [namesOf(client), read(client, 'serializer')];
  const isRabbitmq = names.includes('ClientRMQ');
  if (!isObject(serializer) || !(isRabbitmq || names.includes('ClientKafka'))) return undefined;
  return wrap(serializer, 'serialize', (self, args, serialize) => {
    const ours = sending.getStore();
    const withHeaders = (holder: unknown): object => ({
      ...(holder as object),
      headers: { ...ours, ...(read(holder, 'headers') as object) },
    });
    const packet = serialize.apply(self, args);
    if (!isRabbitmq) return Promise.resolve(packet).then(withHeaders);
    return { ...(packet as object), options: withHeaders(read(packet, 'options')) };
  });
}

/** The TCP client keeps no options, only its own host and port. */
function addressesOf(options: unknown): string[] {
  const listed =
    ['urls', 'url', 'servers'].map((name) => read(options, name)).find(Boolean) ??
    read(options, 'client', 'brokers');
  return [listed ?? options].flat().map((each) => {
    if (typeof each === 'string') return each;
    // A list that a function gives cannot be checked.
    if (typeof each === 'function') return '';
    const [host, port] = [
      readText(each, 'host') ?? readText(each, 'hostname') ?? 'localhost',
      Number(read(each, 'port')),
    ];
    return formatAddress(host, port || undefined);
  });
}
