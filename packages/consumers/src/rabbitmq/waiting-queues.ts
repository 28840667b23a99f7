import { createHash } from 'node:crypto';
import { consumerIn } from '../options/declaration.js';
import type { QueueOptions, RabbitmqServer } from './amqp.js';

const MAX_NAME_BYTES = 255;

/**
 * The queues that events move to when they would otherwise fill the prefetch by waiting: one for each pattern, and
 * one for dead letters that cannot be stored. Each is consumed with a prefetch of its own.
 */
export class WaitingQueues {
  /** How many events may wait in the main queue's prefetch, and the prefetch of each waiting queue. */
  readonly limit: number;
  readonly options: QueueOptions;
  /** The queues that this process could declare, and consumes. */
  readonly consumed = new Set<string>();
  readonly forDeadLetters: string;
  /** How many events wait in this process, by the queue that they would move to. */
  private readonly waiting = new Map<string, number>();

  constructor(private readonly server: RabbitmqServer) {
    const { queue, prefetchCount, queueOptions } = server.options;
    const type = queueOptions?.arguments?.['x-queue-type'];
    this.limit = Math.floor(prefetchCount / 2);
    this.options = {
      durable: queueOptions?.durable ?? true,
      arguments: type ? { 'x-queue-type': type } : {},
    };
    this.forDeadLetters = shortenName(`${queue}.waiting`);
  }

  /** None for a queue that is meant to keep its order, or to vanish with its consumers. */
  get names(): string[] {
    const { exclusive, autoDelete, expires, arguments: given } = this.server.options.queueOptions ?? {};
    const keepsOrder = this.limit === 0 || given?.['x-single-active-consumer'];
    if (keepsOrder || exclusive || autoDelete || expires || given?.['x-expires']) return [];
    const handlers = [...this.server.getHandlers()];
    const patterns = handlers.length > 1 ? handlers.filter(([, { extras }]) => consumerIn(extras)) : [];
    return [this.forDeadLetters, ...patterns.map(([pattern]) => this.forPattern(pattern))];
  }

  forPattern(pattern: unknown): string {
    return shortenName(`${this.server.options.queue}.waiting.${String(pattern)}`);
  }

  count(queue: string, change: 1 | -1): void {
    this.waiting.set(queue, (this.waiting.get(queue) ?? 0) + change);
  }

  isBackedUp(queue: string): boolean {
    return this.consumed.has(queue) && (this.waiting.get(queue) ?? 0) >= this.limit;
  }
}

function shortenName(name: string): string {
  if (Buffer.byteLength(name) <= MAX_NAME_BYTES) return name;
  return `${name.slice(0, 60)}.${createHash('sha256').update(name).digest('hex')}`;
}
