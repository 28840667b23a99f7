import { BusinessException } from '../../../core/src/index.js';
import { callMethod } from '../../../errors/src/internal.js';
import { wrap } from '../../../platform/src/internal.js';
import {
  type Broker,
  type Delivery,
  type HeaderChanges,
  headerText,
  type OnUnhandled,
  type Server,
  withHeaders,
} from './broker.js';

interface Message {
  readonly content: Buffer;
  readonly fields: { readonly consumerTag: string };
  readonly properties: { readonly headers?: Readonly<Record<string, unknown>> };
}

interface Channel {
  on(event: 'error' | 'close', listener: () => void): unknown;
  ack(message: Message): void;
  nack(message: Message, allUpTo: false, requeue: true): void;
  cancel(consumerTag: string): Promise<unknown>;
  checkQueue(queue: string): Promise<unknown>;
  assertQueue(queue: string, options: { durable: true }): Promise<unknown>;
  sendToQueue(queue: string, content: Buffer, options: object): unknown;
  waitForConfirms(): Promise<void>;
  close(): Promise<void>;
}

/** Returns the fix, if the server's options do not let a consumer hold messages safely. */
export function rabbitmqProblem({ options = {} }: Server): string | undefined {
  if (options.noAck !== false)
    return 'RabbitMQ forgets each event as it sends it; set noAck: false in the options of the microservice';
  if (!(Number(options.prefetchCount) > 0))
    return 'RabbitMQ would send the whole queue at once; set prefetchCount in the options of the microservice, such as to 20';
  if (options.queue) return undefined;
  return 'the queue has no name, and ends with its connection; set queue in the options of the microservice';
}

export class Rabbitmq implements Broker {
  /** With the longest single wait, still half of the 30 minutes after which RabbitMQ closes the channel. */
  readonly holdLimitMs = 600_000;
  private readonly lines = new WeakMap<Channel, Line>();

  constructor(
    private readonly server: Server,
    onUnhandled: OnUnhandled,
    private readonly onStrayAck: () => void,
  ) {
    // Nest would leave a message that its deserializer rejects unsettled, and drop one that has no handler.
    wrap(server, 'handleMessage', (self, args, handleMessage) => {
      const [message, channel] = args as [Message | null, Channel];
      const line = this.lineOf(channel);
      return (handleMessage.apply(self, args) as Promise<unknown>).catch((error: unknown) => {
        if (!message || line.isTaken(message)) throw error;
        return onUnhandled(line.take(message), error);
      });
    });
    wrap(server, 'handleEvent', (self, args, handleEvent) => {
      const [pattern, , context] = args;
      if (server.getHandlerByPattern(pattern)) return handleEvent.apply(self, args);
      const error = new BusinessException('NO_HANDLER', 'No handler has the pattern of this event', {
        status: 404,
      });
      return onUnhandled(this.deliveryOf(context), error);
    });
  }

  deliveryOf(context: unknown): Delivery {
    return this.lineOf(callMethod(context, 'getChannelRef') as Channel).take(
      callMethod(context, 'getMessage') as Message,
    );
  }

  private lineOf(channel: Channel): Line {
    if (!this.lines.has(channel)) this.lines.set(channel, new Line(channel, this.server, this.onStrayAck));
    return this.lines.get(channel)!;
  }
}

/** One channel, on which nobody else may settle a consumer's message, since a second acknowledgement closes it. */
class Line {
  isClosed = false;
  readonly queue: string;
  private readonly settledBy = new WeakMap<Message, 'consumer' | 'app'>();
  private isSettling = false;
  private cancelled: Promise<unknown> | undefined;

  constructor(
    readonly channel: Channel,
    private readonly server: Server,
    onStrayAck: () => void,
  ) {
    this.queue = String(server.options!.queue);
    channel.on('close', () => (this.isClosed = true));
    for (const method of ['ack', 'nack', 'reject'])
      wrap(channel, method, (self, args, settle) => {
        const message = args[0] as Message;
        if (this.isSettling) return settle.apply(self, args);
        if (this.settledBy.get(message) === 'consumer') return onStrayAck();
        this.settledBy.set(message, 'app');
        return settle.apply(self, args);
      });
  }

  isTaken(message: Message): boolean {
    return this.settledBy.has(message);
  }

  take(message: Message): Delivery {
    this.settledBy.set(message, 'consumer');
    return new RabbitmqDelivery(message, this);
  }

  settle(how: () => void): void {
    this.isSettling = true;
    try {
      how();
    } catch {
      // The channel has closed, so the message is back in its queue.
    }
    this.isSettling = false;
  }

  /** Or what is given back would come straight here again. */
  stopReceiving({ fields }: Message): Promise<unknown> {
    return (this.cancelled ??= this.channel.cancel(fields.consumerTag).catch(() => undefined));
  }

  async publish(queue: string, { content, properties }: Message, changes: HeaderChanges): Promise<void> {
    // Declaring a queue that exists fails if the operator gave it arguments, so it is looked for first.
    const exists = await this.onOwnChannel((own) => own.checkQueue(queue)).then(Boolean, () => false);
    await this.onOwnChannel(async (own) => {
      if (!exists) await own.assertQueue(queue, { durable: true });
      // A copy must not expire, be routed to further queues, or claim to come from the sender's account.
      const headers = withHeaders(properties.headers, { ...changes, CC: undefined });
      own.sendToQueue(queue, content, {
        ...properties,
        headers,
        persistent: true,
        expiration: undefined,
        userId: undefined,
      });
      await own.waitForConfirms();
    });
  }

  /** A refusal closes the channel that it happens on. */
  private async onOwnChannel<Result>(work: (channel: Channel) => Promise<Result>): Promise<Result> {
    const { connection } = this.server.unwrap() as {
      connection: { createConfirmChannel(): Promise<Channel> };
    };
    const own = await connection.createConfirmChannel();
    own.on('error', () => undefined);
    try {
      return await work(own);
    } finally {
      await own.close().catch(() => undefined);
    }
  }
}

class RabbitmqDelivery implements Delivery {
  readonly isForOthers = false;

  constructor(
    private readonly message: Message,
    private readonly line: Line,
  ) {}

  get isLost(): boolean {
    return this.line.isClosed;
  }

  header(name: string): string | undefined {
    return headerText(this.message.properties.headers?.[name]);
  }

  acknowledge(): void {
    this.line.settle(() => this.line.channel.ack(this.message));
  }

  async giveBack(): Promise<void> {
    await this.line.stopReceiving(this.message);
    this.line.settle(() => this.line.channel.nack(this.message, false, true));
  }

  async handOver(headers: HeaderChanges): Promise<boolean> {
    await this.line.stopReceiving(this.message);
    await this.postpone(headers);
    return true;
  }

  /** A copy goes to the end of the queue, since a message that is given back cannot carry what was done. */
  async postpone(headers: HeaderChanges): Promise<void> {
    await this.line.publish(this.line.queue, this.message, headers);
    this.acknowledge();
  }

  copyToDeadLetters(name: string | undefined, headers: HeaderChanges): Promise<void> {
    return this.line.publish(name ?? `${this.line.queue}.dead`, this.message, headers);
  }
}
