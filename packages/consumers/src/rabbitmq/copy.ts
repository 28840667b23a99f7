import type { ConsumeMessage } from 'amqplib';
import { isObject } from '../../../platform/src/internal.js';
import { HEADER_PREFIX, type HeaderChanges, headerText, withHeaders } from '../broker/headers.js';
import { FORMAT_HEADER } from '../broker/progress.js';
import { DELIVERY_COUNT_HEADER } from './redeliveries.js';

const QUEUE_HEADER = 'x-breakwater-queue';
const EXCHANGE_HEADER = 'x-breakwater-exchange';
const ROUTING_KEY_HEADER = 'x-breakwater-routing-key';
const DROPPED_HEADER = 'x-breakwater-dropped';
export const REQUEUED_HEADER = 'x-breakwater-requeued';
/** amqplib encodes headers in a buffer of 64 KiB. */
const MAX_HEADER_BYTES = 65_000;

export interface CopyProperties {
  readonly headers: Record<string, unknown>;
  readonly persistent: true;
}

/** Whether the message's progress headers belong to this queue. A copy that 0.3.0 made names no queue. */
export function isCopyFor(queue: string, { properties: { headers } }: ConsumeMessage): boolean {
  return headers?.[FORMAT_HEADER] !== undefined && (headers[QUEUE_HEADER] ?? queue) === queue;
}

/** A copy is sent straight to its queue. This gives it back the exchange and routing key of its original. */
export function restoreFields(queue: string, message: ConsumeMessage): void {
  const { fields, properties } = message;
  const header = (name: string): string | undefined => headerText(properties.headers?.[name]);
  if (fields.exchange !== '' || !isCopyFor(queue, message)) return;
  fields.exchange = header(EXCHANGE_HEADER) ?? '';
  fields.routingKey = header(ROUTING_KEY_HEADER) ?? fields.routingKey;
  fields.redelivered ||= header(REQUEUED_HEADER) !== undefined;
}

/** A copy must not expire, be routed to further queues, or claim to come from the sender's account. */
export function propertiesOfCopy(
  queue: string,
  { fields, properties }: ConsumeMessage,
  changes: HeaderChanges,
): CopyProperties {
  const headers = withHeaders(properties.headers, {
    [REQUEUED_HEADER]: undefined,
    ...changes,
    [QUEUE_HEADER]: queue,
    [EXCHANGE_HEADER]: fields.exchange,
    [ROUTING_KEY_HEADER]: fields.routingKey,
    [DELIVERY_COUNT_HEADER]: undefined,
    CC: undefined,
  });
  const overrides = { headers, persistent: true as const, expiration: undefined, userId: undefined };
  return { ...properties, ...overrides };
}

export const hasRoomForHeaders = ({ headers }: CopyProperties): boolean =>
  sizeOf(headers) <= MAX_HEADER_BYTES;

/** For a dead letter, which must be stored: leaves out the largest headers, and says how many. */
export function withHeadersThatFit(properties: CopyProperties): CopyProperties {
  let excess = sizeOf(properties.headers) - MAX_HEADER_BYTES;
  if (excess <= 0) return properties;
  const headers = { ...properties.headers };
  const largestFirst = Object.entries(headers)
    .map(([name, value]) => ({ name, size: Buffer.byteLength(name) + sizeOf(value) }))
    .toSorted((a, b) => Number(isOurs(a)) - Number(isOurs(b)) || b.size - a.size);
  let dropped = 0;
  for (; excess > 0 && dropped < largestFirst.length; dropped++) {
    delete headers[largestFirst[dropped]!.name];
    excess -= largestFirst[dropped]!.size;
  }
  return { ...properties, headers: { ...headers, [DROPPED_HEADER]: String(dropped) } };
}

const isOurs = ({ name, size }: { name: string; size: number }): boolean =>
  name.startsWith(HEADER_PREFIX) && size < 4_096;

/** The encoded size of a header's value, or a little more. */
function sizeOf(value: unknown): number {
  if (typeof value === 'string' || Buffer.isBuffer(value)) return 5 + Buffer.byteLength(value);
  if (!isObject(value)) return 9;
  return Object.entries(value).reduce(
    (sum, [name, each]) => sum + 1 + Buffer.byteLength(name) + sizeOf(each),
    5,
  );
}
