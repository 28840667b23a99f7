import { createHash, randomUUID } from 'node:crypto';
import type { ConsumeMessage } from 'amqplib';
import { LRUCache } from '../../../platform/src/internal.js';
import type { HeaderChanges } from '../broker/headers.js';

const MAX_REMEMBERED = 10_000;
const REMEMBER_MS = 3_600_000;

/** A quorum queue's count of the earlier deliveries of a message. */
export const DELIVERY_COUNT_HEADER = 'x-delivery-count';
export const COPY_HEADER = 'x-breakwater-copy';

/** How a delivery ended: nothing is left to do, or the next goes on from these headers. */
export type Outcome = 'settled' | HeaderChanges;

/** Recognises the messages that come to this process a second time because a connection was lost. */
export class Redeliveries {
  /** A list for each fingerprint, since two equal messages are still two. */
  private readonly lost = new LRUCache<string, Promise<Outcome>[]>({ max: MAX_REMEMBERED, ttl: REMEMBER_MS });
  private readonly unconfirmedCopies = new Map<unknown, () => void>();
  private readonly abandonedCopies = new LRUCache<string, true>({ max: MAX_REMEMBERED });

  /** Notes a message whose channel closed before the broker had its acknowledgement. */
  expect(message: ConsumeMessage, outcome: Promise<Outcome>): void {
    const key = fingerprintOf(message);
    this.lost.set(key, [...(this.lost.get(key) ?? []), outcome]);
  }

  /** The outcome of this message's earlier delivery, if it had one here. */
  earlierOutcomeOf(message: ConsumeMessage): Promise<Outcome> | undefined {
    const copyId: unknown = message.properties.headers?.[COPY_HEADER];
    if (typeof copyId === 'string') {
      if (this.abandonedCopies.has(copyId)) return Promise.resolve('settled');
      this.unconfirmedCopies.get(copyId)?.();
    }
    if (!message.fields.redelivered || this.lost.size === 0) return undefined;
    return this.lost.get(fingerprintOf(message))?.shift();
  }

  /**
   * Runs the publishing of a copy that replaces its original. The copy's arrival is as good as a confirmation. After
   * a failure the original goes on, so the copy is dropped if it arrives after all.
   */
  async replaceWithCopy(publish: (copyId: string) => Promise<void>): Promise<void> {
    const copyId = randomUUID();
    try {
      await new Promise<void>((resolve, reject) => {
        this.unconfirmedCopies.set(copyId, resolve);
        publish(copyId).then(resolve, reject);
      });
    } catch (error) {
      this.abandonedCopies.set(copyId, true);
      throw error;
    } finally {
      this.unconfirmedCopies.delete(copyId);
    }
  }
}

function fingerprintOf({ content, fields, properties }: ConsumeMessage): string {
  const headers = { ...properties.headers, [DELIVERY_COUNT_HEADER]: undefined };
  return createHash('sha256')
    .update(JSON.stringify([fields.exchange, fields.routingKey, { ...properties, headers }]))
    .update(content)
    .digest('base64');
}
