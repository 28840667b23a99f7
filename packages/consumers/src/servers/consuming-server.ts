import type { ExecutionContext } from '@nestjs/common';
import { ConfigurationError } from '../../../core/src/index.js';
import { cleanMessageOf } from '../../../errors/src/internal.js';
import { type FeatureContext, type Handler, HandlerCall } from '../../../nest/src/internal.js';
import { Flag, namesOf, PendingWork, waitAtMost } from '../../../platform/src/internal.js';
import type {
  AdapterHost,
  BrokerAdapter,
  BrokerMessage,
  Server,
  ServerHandler,
} from '../broker/broker-adapter.js';
import type { DeadReason } from '../broker/progress.js';
import { KafkaAdapter } from '../kafka/kafka-adapter.js';
import { consumerSettings } from '../options/consumer.options.js';
import { consumerIn } from '../options/declaration.js';
import { DeadLetterThrottle } from '../processing/dead-letter-throttle.js';
import type { EventHandler } from '../processing/handler-attempt.js';
import { MessageProcessor, type Subscription } from '../processing/message-processor.js';
import { HUNG_AFTER_MS, RunningHandlers } from '../processing/running-handlers.js';
import { RabbitmqAdapter, rabbitmqProblem } from '../rabbitmq/rabbitmq-adapter.js';

const DRAIN_TIMEOUT_MS = 25_000;

/** One of Nest's servers that has a `@Consumer`. It takes over the events of each such pattern. */
export class ConsumingServer implements AdapterHost {
  readonly subscriptions: Subscription[] = [];
  /** Why no events arrive, or `undefined` while they do. */
  stopCause: string | undefined;
  readonly stopping = new Flag();
  private readonly unsettled = new PendingWork();
  private readonly adapter: BrokerAdapter;
  private readonly hangCheck: NodeJS.Timeout;
  private unhandled: Subscription | undefined;
  private drained: Promise<void> | undefined;

  /** `consumerName` is any one of the server's consumers, to be named in errors. */
  constructor(
    readonly server: Server,
    private readonly consumerName: string,
    private readonly app: FeatureContext,
  ) {
    this.adapter = this.createAdapter();
    this.hangCheck = setInterval(() => {
      for (const { name, running } of this.subscriptions) running.warnOfHung(name, app.runtime.warnings);
    }, HUNG_AFTER_MS).unref();
  }

  /** Puts one handler in place of Nest's chain, so that each handler of the chain can be retried alone. */
  subscribe(pattern: unknown, chain: readonly ServerHandler[]): void {
    const handlers = chain.map((run, index) => this.eventHandlerOf(run, index));
    const duplicate = handlers.map(({ name }) => name).find((name, at, names) => names.indexOf(name) < at);
    if (duplicate)
      throw new ConfigurationError(
        `@Consumer on ${duplicate}: two handlers of one event have this name; rename one.`,
      );

    const subscription = this.addSubscription(String(pattern), handlers);
    const consume = (data: unknown, context: unknown): Promise<void> =>
      this.consume(subscription, this.adapter.toBrokerMessage(context, pattern), context, (processor) =>
        processor.run(data),
      );
    const extras = Object.assign({}, ...chain.map((run) => run.extras)) as ServerHandler['extras'];
    this.server.getHandlers().set(pattern, Object.assign(consume, { isEventHandler: true, extras }));
  }

  /** Settles the events of a pattern whose handlers have no `@Consumer`, and do not do it themselves. */
  acknowledgeFor(pattern: unknown): void {
    const handlers = this.server.getHandlers();
    if (this.adapter.withAutoAck) handlers.set(pattern, this.adapter.withAutoAck(handlers.get(pattern)!));
  }

  onUnhandled(message: BrokerMessage, error: unknown, reason?: DeadReason): Promise<void> {
    this.unhandled ??= this.addSubscription('(unreadable)', this.subscriptions[0]!.handlers);
    return this.consume(this.unhandled, message, undefined, (processor) => processor.reject(error, reason));
  }

  /** Tells `onError` once for each stop, however often the adapter fails to start again. */
  onStopped(error: unknown): void {
    const wasRunning = this.stopCause === undefined;
    this.stopCause = cleanMessageOf(error) || 'The consumer has stopped';
    if (wasRunning)
      this.app.reporter.alert(error, `The consumer of ${this.consumerName}, which has stopped,`);
  }

  onRunning(): void {
    this.stopCause = undefined;
  }

  /** Lets the running handlers finish. Events that are waiting, or that arrive from now on, go back to the broker. */
  drain(): Promise<void> {
    this.stopping.raise();
    clearInterval(this.hangCheck);
    const finish = (): Promise<void> => this.unsettled.settled().then(() => this.adapter.drain());
    return (this.drained ??= waitAtMost(DRAIN_TIMEOUT_MS, finish()));
  }

  async close(): Promise<void> {
    await this.drain();
    await this.adapter.close();
  }

  private eventHandlerOf(run: ServerHandler, index: number): EventHandler {
    run.next = undefined;
    const declared = consumerIn(run.extras);
    if (!declared) return { name: `handler ${index + 1}`, run };

    // The class may have inherited the method, and is known only at the first event.
    let call: HandlerCall | undefined;
    const createCall = (context: ExecutionContext): HandlerCall => {
      const [type, key] = [context.getClass() as Handler['type'], String(declared.key)];
      const handler = { type, key, method: context.getHandler(), name: `${type.name}.${key}` };
      return new HandlerCall(handler, this.app.binder, this.app.runtime);
    };
    const settings = consumerSettings(declared);
    return { name: declared.name, run, settings, callOf: (context) => (call ??= createCall(context)) };
  }

  private createAdapter(): BrokerAdapter {
    const { server } = this;
    const kind = brokerKindOf(server);
    if (kind === 'kafka') return new KafkaAdapter(this);
    const problem = kind
      ? rabbitmqProblem(server)
      : `${server.constructor.name} cannot deliver an event again; use RabbitMQ or Kafka and, if the app has several transports, name that one, as in @EventPattern(pattern, Transport.RMQ)`;
    if (problem) throw new ConfigurationError(`@Consumer on ${this.consumerName}: ${problem}.`);
    return new RabbitmqAdapter(this, this.app.runtime.warnings);
  }

  private addSubscription(name: string, handlers: readonly EventHandler[]): Subscription {
    const subscription = {
      app: this.app,
      name,
      handlers,
      stopping: this.stopping,
      holdLimitMs: this.adapter.holdLimitMs,
      throttle: new DeadLetterThrottle(),
      running: new RunningHandlers(),
      counts: { held: 0, retried: 0, dead: 0 },
    };
    this.subscriptions.push(subscription);
    return subscription;
  }

  /** The broker's prefetch, or the number of partitions, bounds how many of these run. */
  private consume(
    subscription: Subscription,
    message: BrokerMessage,
    context: unknown,
    settle: (processor: MessageProcessor) => Promise<void>,
  ): Promise<void> {
    const start = (): Promise<void> =>
      message.shouldSkip
        ? Promise.resolve(message.acknowledge())
        : settle(new MessageProcessor(subscription, message, context));
    return this.unsettled.add(message.earlierDelivery?.then(start) ?? start());
  }
}

export function brokerKindOf(server: Server): 'rabbitmq' | 'kafka' | undefined {
  const names = namesOf(server);
  return names.includes('ServerRMQ') ? 'rabbitmq' : names.includes('ServerKafka') ? 'kafka' : undefined;
}
