import { finalize, isObservable, tap } from 'rxjs';
import { BusinessException } from '../../../core/src/index.js';
import type { Runtime } from '../../../core/src/internal.js';
import { cleanMessageOf } from '../../../errors/src/internal.js';
import { callMethod, read, wrap } from '../../../platform/src/internal.js';
import {
  type Broker,
  CONSUMER,
  type Delivery,
  noHandlerError,
  type OnUnhandled,
  type Server,
  type ServerHandler,
} from '../broker/broker.js';
import type { ConsumerStatus } from '../broker/consumer-status.js';
import { FORMAT, FORMAT_HEADER, UNSTORED_HEADER } from '../broker/progress.js';
import type { Channel, Message, RabbitmqServer } from './amqp.js';
import { isCopyFor, propertiesOfCopy, REQUEUED_HEADER, restoreFields } from './copy.js';
import { type QueueServices, RabbitmqDelivery } from './delivery.js';
import { Inbox } from './inbox.js';
import { Publisher } from './publisher.js';
import { Redeliveries } from './redeliveries.js';
import { SharedChannel } from './shared-channel.js';
import { Subscriber } from './subscriber.js';
import { WaitingQueues } from './waiting-queues.js';

/** Returns the fix, if the server's options do not let a consumer hold messages safely. */
export function rabbitmqProblem({ options = {} }: Server): string | undefined {
  if (options.noAck !== false)
    return 'RabbitMQ forgets each event as it sends it; set noAck: false in the options of the microservice';
  if (!(Number(options.prefetchCount) > 0))
    return 'RabbitMQ would send the whole queue at once; set prefetchCount in the options of the microservice, such as to 20';
  if (options.queue) return undefined;
  return 'the queue has no name, and ends with its connection; set queue in the options of the microservice';
}

/** Sees to it that every message on one of Nest's RabbitMQ servers is settled. */
export class Rabbitmq implements Broker {
  /** With the longest single wait, still half of the 30 minutes after which RabbitMQ closes the channel. */
  readonly holdLimitMs = 600_000;
  private readonly server: RabbitmqServer;
  private readonly services: QueueServices;
  private readonly inboxes = new WeakMap<Channel, Inbox>();
  /** The messages that await no reply. A `@MessagePattern` can receive such a one too. */
  private readonly events = new WeakSet<Message>();
  private readonly openInboxes = new Set<Inbox>();

  constructor(
    server: Server,
    private readonly onUnhandled: OnUnhandled,
    status: ConsumerStatus,
    private readonly warnings: Runtime['warnings'],
  ) {
    this.server = server as RabbitmqServer;
    const waitingQueues = new WaitingQueues(this.server);
    this.services = {
      queue: this.server.options.queue,
      waitingQueues,
      publisher: new Publisher(this.server),
      redeliveries: new Redeliveries(),
      subscriber: new Subscriber(this.server, waitingQueues, status, (text) =>
        warnings.once(text, () => text),
      ),
    };
    this.catchUnhandledMessages();
    // Nest leaves this to the handler, which had no need to do it before a consumer turned `noAck` off.
    wrap(server, 'sendMessage', (self, args, sendReply) => {
      const [reply, , , context] = args;
      if (read(reply, 'isDisposed'))
        this.inboxOf(channelOf(context)).channel.acknowledgeIfOpen(messageOf(context));
      return sendReply.apply(self, args);
    });
    wrap(server, 'close', (self, args, close) => this.close().then(() => close.apply(self, args)));
  }

  deliveryOf(context: unknown, pattern: unknown): Delivery {
    return this.take(messageOf(context), channelOf(context), pattern);
  }

  settling(handler: ServerHandler): ServerHandler {
    const run = async (data: unknown, context: unknown): Promise<unknown> => {
      const result = await handler(data, context);
      if (!this.events.has(messageOf(context))) return result;
      let failure: { error: unknown } | undefined;
      // An interceptor may settle the event as the stream ends, so it goes first.
      const settle = (): void => queueMicrotask(() => this.settlePlainEvent(context, failure));
      if (isObservable(result))
        return result.pipe(tap({ error: (error) => (failure = { error }) }), finalize(settle));
      settle();
      return result;
    };
    return Object.assign(run, handler);
  }

  async close(): Promise<void> {
    this.services.subscriber.isClosing = true;
    for (const inbox of this.openInboxes) inbox.flush();
    await this.services.publisher.close();
  }

  /** Nest would leave a message that its deserializer rejects unsettled, and drop the others that it cannot handle. */
  private catchUnhandledMessages(): void {
    const { server, onUnhandled } = this;
    wrap(server, 'handleMessage', (self, args, handleMessage) => {
      const [message, channel] = args as [Message | null, Channel];
      if (!message) return this.services.subscriber.onCancelled(channel);
      const shared = this.inboxOf(channel).channel;
      shared.receive(message);
      restoreFields(this.services.queue, message);
      return (handleMessage.apply(self, args) as Promise<unknown>).catch((error: unknown) => {
        if (!shared.isOpen(message)) throw error;
        return onUnhandled(this.take(message, channel), error);
      });
    });
    wrap(server, 'handleEvent', (self, args, handleEvent) => {
      const [pattern, , context] = args;
      const handler = server.getHandlerByPattern(pattern);
      const message = messageOf(context);
      const isDeadLetter =
        isCopyFor(this.services.queue, message) && UNSTORED_HEADER in message.properties.headers!;
      this.events.add(message);
      if (handler && (!isDeadLetter || handler.extras?.[CONSUMER])) return handleEvent.apply(self, args);
      throw noHandlerError();
    });
    wrap(server, 'skipOversizedMessage', (self, args, skip) => {
      if ((args[0] as Message).properties.replyTo) return skip.apply(self, args);
      throw new BusinessException('PAYLOAD_TOO_LARGE', 'The event is larger than maxMessageSize', {
        status: 413,
      });
    });
    wrap(server, 'isPatternOfRoutingKey', (self, args, matches) => {
      if (matches.apply(self, args)) return true;
      throw new BusinessException('FORBIDDEN', "The message's pattern contradicts its routing key", {
        status: 403,
      });
    });
  }

  private settlePlainEvent(context: unknown, failure: { error: unknown } | undefined): void {
    const [message, channel] = [messageOf(context), channelOf(context)];
    const shared = this.inboxOf(channel).channel;
    if (!shared.isOpen(message)) return;
    if (failure) void this.onUnhandled(this.take(message, channel), failure.error, 'in-doubt');
    else shared.acknowledgeIfOpen(message);
  }

  /** The message was acknowledged with its reply, so only a copy can come again. */
  private requeueLate(message: Message): void {
    const { queue, publisher } = this.services;
    const properties = propertiesOfCopy(queue, message, {
      [FORMAT_HEADER]: FORMAT,
      [REQUEUED_HEADER]: 'true',
    });
    publisher
      .publish({ queue }, message.content, properties)
      .catch((error: unknown) =>
        this.warnings.everyMinute(
          'late nack',
          () => `A message that was given back after its reply is lost: ${cleanMessageOf(error)}`,
        ),
      );
  }

  private take(message: Message, channel: Channel, pattern?: unknown): Delivery {
    const { waitingQueues } = this.services;
    const queue = pattern === undefined ? waitingQueues.forDeadLetters : waitingQueues.forPattern(pattern);
    return new RabbitmqDelivery(message, this.inboxOf(channel), queue, this.services);
  }

  private inboxOf(channel: Channel): Inbox {
    const known = this.inboxes.get(channel);
    if (known) return known;
    const { waitingQueues, redeliveries } = this.services;
    const isWaitingQueue = this.services.subscriber.isForWaitingQueue(channel);
    const prefetch = isWaitingQueue ? { prefetchCount: waitingQueues.limit } : this.server.options;
    const warn = (text: string): void => this.warnings.once(text, () => text);
    const shared = new SharedChannel(channel, prefetch, {
      onStrayAck: () =>
        warn(
          'A handler settled an event that @Consumer acknowledges itself. That was ignored; remove the call.',
        ),
      onLateNack: (message, requeue) =>
        requeue
          ? this.requeueLate(message)
          : warn(
              'A handler rejected a message that was acknowledged when the handler ended. That was ignored; reject it before returning.',
            ),
    });
    const inbox = new Inbox(shared, isWaitingQueue, prefetch.prefetchCount, redeliveries);
    this.inboxes.set(channel, inbox);
    this.openInboxes.add(inbox);
    channel.on('close', () => this.openInboxes.delete(inbox));
    return inbox;
  }
}

const messageOf = (context: unknown): Message => callMethod(context, 'getMessage') as Message;
const channelOf = (context: unknown): Channel => callMethod(context, 'getChannelRef') as Channel;
