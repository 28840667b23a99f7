import type { Channel, ConsumeMessage } from 'amqplib';
import { finalize, isObservable, tap } from 'rxjs';
import { BusinessException } from '../../../core/src/index.js';
import type { Runtime } from '../../../core/src/internal.js';
import { cleanMessageOf } from '../../../errors/src/internal.js';
import { callMethod, read, wrap } from '../../../platform/src/internal.js';
import {
  type AdapterHost,
  type BrokerAdapter,
  noHandlerError,
  type Server,
  type ServerHandler,
} from '../broker/broker-adapter.js';
import { FORMAT, FORMAT_HEADER, PENDING_LETTER_HEADER } from '../broker/progress.js';
import { consumerIn } from '../options/declaration.js';
import { AckTracker } from './ack-tracker.js';
import type { RabbitmqServer } from './amqp.js';
import { coalesceFrames } from './coalesce-frames.js';
import { isCopyFor, propertiesOfCopy, REQUEUED_HEADER, restoreFields } from './copy.js';
import { Publisher } from './publisher.js';
import { RabbitmqMessage } from './rabbitmq-message.js';
import { Redeliveries } from './redeliveries.js';
import { SharedChannel } from './shared-channel.js';
import { Subscriber } from './subscriber.js';
import { WaitingQueues } from './waiting-queues.js';

const STRAY_ACK =
  'A handler settled an event that @Consumer acknowledges itself. That was ignored; remove the call.';
const LATE_REJECTION =
  'A handler rejected a message that was acknowledged when the handler ended. That was ignored; reject it before returning.';

/** Returns the fix, if the server's options do not let a consumer hold messages safely. */
export function rabbitmqProblem({ options = {} }: Server): string | undefined {
  if (options.noAck !== false)
    return 'RabbitMQ forgets each event as it sends it; set noAck: false in the options of the microservice';
  if (!(Number(options.prefetchCount) > 0))
    return 'RabbitMQ would send the whole queue at once; set prefetchCount in the options of the microservice, such as to 20';
  if (options.queue) return undefined;
  return 'the queue has no name, and ends with its connection; set queue in the options of the microservice';
}

/** Connects `@Consumer` to Nest's RabbitMQ server, and makes sure that each of its messages is settled. */
export class RabbitmqAdapter implements BrokerAdapter {
  /** With the longest single wait added, this is half of the 30 minutes after which RabbitMQ closes the channel. */
  readonly holdLimitMs = 600_000;
  readonly queue: string;
  readonly waitingQueues: WaitingQueues;
  readonly publisher: Publisher;
  readonly subscriber: Subscriber;
  readonly redeliveries = new Redeliveries();
  private readonly server: RabbitmqServer;
  private readonly trackers = new WeakMap<Channel, AckTracker>();
  /** The messages that await no reply. A `@MessagePattern` can receive these too. */
  private readonly events = new WeakSet<ConsumeMessage>();
  private readonly openTrackers = new Set<AckTracker>();

  constructor(
    private readonly host: AdapterHost,
    private readonly warnings: Runtime['warnings'],
  ) {
    const server = (this.server = host.server as RabbitmqServer);
    this.queue = server.options.queue;
    this.waitingQueues = new WaitingQueues(server);
    this.publisher = new Publisher(server);
    this.subscriber = new Subscriber(server, this.waitingQueues, host, (text) => this.warnOnce(text));
    this.catchUnhandledMessages();
    // Nest leaves this to the handler, which had no need to do it before a consumer turned `noAck` off.
    wrap(server, 'sendMessage', (self, args, sendReply) => {
      const [reply, , , context] = args;
      if (read(reply, 'isDisposed'))
        this.trackerOf(channelOf(context)).channel.acknowledgeIfOpen(messageOf(context));
      return sendReply.apply(self, args);
    });
  }

  toBrokerMessage(context: unknown, pattern: unknown): RabbitmqMessage {
    return this.take(messageOf(context), channelOf(context), pattern);
  }

  withAutoAck(handler: ServerHandler): ServerHandler {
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

  drain(): Promise<void> {
    return this.close();
  }

  async close(): Promise<void> {
    this.subscriber.isClosing = true;
    for (const tracker of this.openTrackers) tracker.flush();
    await this.publisher.close();
  }

  /** Nest would leave a message that its deserializer rejects unsettled, and drop the others that it cannot handle. */
  private catchUnhandledMessages(): void {
    const { server, host } = this;
    wrap(server, 'handleMessage', (self, args, handleMessage) => {
      const [message, channel] = args as [ConsumeMessage | null, Channel];
      if (!message) return this.subscriber.onCancelled(channel);
      const shared = this.trackerOf(channel).channel;
      shared.receive(message);
      restoreFields(this.queue, message);
      return (handleMessage.apply(self, args) as Promise<unknown>).catch((error: unknown) => {
        if (!shared.isOpen(message)) throw error;
        return host.onUnhandled(this.take(message, channel), error);
      });
    });
    wrap(server, 'handleEvent', (self, args, handleEvent) => {
      const [pattern, , context] = args;
      const handler = server.getHandlerByPattern(pattern);
      const message = messageOf(context);
      const isDeadLetter =
        isCopyFor(this.queue, message) && PENDING_LETTER_HEADER in message.properties.headers!;
      this.events.add(message);
      if (handler && (!isDeadLetter || consumerIn(handler.extras))) return handleEvent.apply(self, args);
      throw noHandlerError();
    });
    wrap(server, 'skipOversizedMessage', (self, args, skip) => {
      if ((args[0] as ConsumeMessage).properties.replyTo) return skip.apply(self, args);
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
    const shared = this.trackerOf(channel).channel;
    if (!shared.isOpen(message)) return;
    if (failure) void this.host.onUnhandled(this.take(message, channel), failure.error, 'in-doubt');
    else shared.acknowledgeIfOpen(message);
  }

  /** The message was acknowledged with its reply, so only a copy can come again. */
  private requeueLate(message: ConsumeMessage): void {
    const { queue, publisher } = this;
    const properties = propertiesOfCopy(queue, message, {
      [FORMAT_HEADER]: FORMAT,
      [REQUEUED_HEADER]: 'true',
    });
    publisher.publish({ queue }, message.content, properties).catch((error: unknown) => {
      const warning = `A message that was given back after its reply is lost: ${cleanMessageOf(error)}`;
      this.warnings.everyMinute('late nack', () => warning);
    });
  }

  private warnOnce(text: string): void {
    this.warnings.once(text, () => text);
  }

  private take(message: ConsumeMessage, channel: Channel, pattern?: unknown): RabbitmqMessage {
    const { waitingQueues } = this;
    const queue = pattern === undefined ? waitingQueues.forDeadLetters : waitingQueues.forPattern(pattern);
    return new RabbitmqMessage(message, this.trackerOf(channel), queue, this);
  }

  private trackerOf(channel: Channel): AckTracker {
    const known = this.trackers.get(channel);
    if (known) return known;
    const { waitingQueues, redeliveries } = this;
    const isWaitingQueue = this.subscriber.isForWaitingQueue(channel);
    const prefetch = isWaitingQueue ? { prefetchCount: waitingQueues.limit } : this.server.options;
    const shared = new SharedChannel(channel, prefetch, {
      onStrayAck: () => this.warnOnce(STRAY_ACK),
      onLateNack: (message, requeue) => (requeue ? this.requeueLate(message) : this.warnOnce(LATE_REJECTION)),
    });
    const tracker = new AckTracker(shared, isWaitingQueue, prefetch.prefetchCount, redeliveries);
    coalesceFrames(channel);
    this.trackers.set(channel, tracker);
    this.openTrackers.add(tracker);
    channel.on('close', () => this.openTrackers.delete(tracker));
    return tracker;
  }
}

const messageOf = (context: unknown): ConsumeMessage => callMethod(context, 'getMessage') as ConsumeMessage;
const channelOf = (context: unknown): Channel => callMethod(context, 'getChannelRef') as Channel;
