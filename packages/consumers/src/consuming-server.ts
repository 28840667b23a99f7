import { ConfigurationError } from '../../core/src/index.js';
import { Flag, namesOf, waitAtMost } from '../../platform/src/internal.js';
import { Brake } from './brake.js';
import {
  type Broker,
  CONSUMER,
  type Delivery,
  type OnUnhandled,
  type Server,
  type ServerHandler,
} from './broker/broker.js';
import { ConsumerStatus } from './broker/consumer-status.js';
import { consumerSettings, type DeclaredConsumer } from './consumer.options.js';
import { Consumption, type Subscription } from './consumption.js';
import type { EventHandler } from './handler-try.js';
import { Kafka } from './kafka/kafka.js';
import { Rabbitmq, rabbitmqProblem } from './rabbitmq/rabbitmq.js';

const DRAIN_MS = 25_000;

/** One of Nest's servers that has a `@Consumer`. It takes over the events of each such pattern. */
export class ConsumingServer {
  readonly subscriptions: Subscription[] = [];
  readonly status: ConsumerStatus;
  private readonly stopping = new Flag();
  private readonly unsettled = new Set<Promise<void>>();
  private readonly broker: Broker;
  private drained: Promise<void> | undefined;

  /** `first` is the name of a consumer, for the message if the server cannot have one. */
  constructor(
    private readonly server: Server,
    first: string,
    private readonly services: Pick<Subscription, 'runtime' | 'reporter'>,
  ) {
    this.status = new ConsumerStatus(`The consumer of ${first}`, services.reporter);
    this.broker = this.brokerOf(`@Consumer on ${first}`);
  }

  /** Puts one handler in place of Nest's chain, so that each of those can be tried again alone. */
  subscribe(pattern: unknown, chain: readonly ServerHandler[], callOf: EventHandler['callOf']): void {
    const handlers = chain.map((run, index): EventHandler => {
      const declared = declaredOn(run);
      run.next = undefined;
      return {
        name: declared?.name ?? `handler ${index + 1}`,
        settings: declared && consumerSettings(declared),
        callOf: declared && callOf,
        run,
      };
    });
    const twin = handlers.find(
      ({ name }, index) => handlers.findIndex((other) => other.name === name) < index,
    );
    if (twin)
      throw new ConfigurationError(
        `@Consumer on ${twin.name}: two handlers of one event have this name; rename one.`,
      );

    const subscription = this.subscriptionOf(String(pattern), handlers);
    const consume = (data: unknown, context: unknown): Promise<void> =>
      this.consume(subscription, this.broker.deliveryOf(context, pattern), context, (event) =>
        event.run(data),
      );
    const extras = Object.assign({}, ...chain.map((run) => run.extras)) as ServerHandler['extras'];
    this.server.getHandlers().set(pattern, Object.assign(consume, { isEventHandler: true, extras }));
  }

  /** Settles the events of a pattern whose handlers have no `@Consumer`, and do not do it themselves. */
  settleFor(pattern: unknown): void {
    const handlers = this.server.getHandlers();
    if (this.broker.settling) handlers.set(pattern, this.broker.settling(handlers.get(pattern)!));
  }

  /** Lets the running handlers end. Events that wait, or arrive from now on, go back. */
  drain(): Promise<void> {
    this.stopping.raise();
    return (this.drained ??= waitAtMost(DRAIN_MS, this.closeWhenSettled()));
  }

  private async closeWhenSettled(): Promise<void> {
    do await Promise.allSettled(this.unsettled);
    while (this.unsettled.size > 0);
    await this.broker.close?.();
  }

  private brokerOf(place: string): Broker {
    const { server } = this;
    let strays: Subscription | undefined;
    const onUnhandled: OnUnhandled = (delivery, error, reason) => {
      strays ??= this.subscriptionOf('(unreadable)', this.subscriptions[0]!.handlers);
      return this.consume(strays, delivery, undefined, (event) => event.reject(error, reason));
    };
    const kind = brokerKindOf(server);
    if (kind === 'kafka') return new Kafka(server, onUnhandled, this.status, this.stopping);
    const problem = kind
      ? rabbitmqProblem(server)
      : `${server.constructor.name} cannot deliver an event again; use RabbitMQ or Kafka and, if the app has several transports, name that one, as in @EventPattern(pattern, Transport.RMQ)`;
    if (problem) throw new ConfigurationError(`${place}: ${problem}.`);
    return new Rabbitmq(server, onUnhandled, this.status, this.services.runtime.warnings);
  }

  private subscriptionOf(name: string, handlers: readonly EventHandler[]): Subscription {
    const {
      stopping,
      broker: { holdLimitMs },
    } = this;
    const subscription = {
      ...this.services,
      name,
      handlers,
      stopping,
      holdLimitMs,
      brake: new Brake(),
      counts: { held: 0, retried: 0, dead: 0 },
    };
    this.subscriptions.push(subscription);
    return subscription;
  }

  /** The broker's prefetch, or the number of partitions, bounds how many of these run. */
  private consume(
    subscription: Subscription,
    delivery: Delivery,
    context: unknown,
    settle: (event: Consumption) => Promise<void>,
  ): Promise<void> {
    const start = (): Promise<void> =>
      delivery.isForOthers || delivery.wasSettled
        ? Promise.resolve(delivery.acknowledge())
        : settle(new Consumption(subscription, delivery, context));
    const consumption = delivery.earlierDelivery?.then(start) ?? start();
    const forget = (): boolean => this.unsettled.delete(consumption);
    this.unsettled.add(consumption);
    consumption.then(forget, forget);
    return consumption;
  }
}

export function brokerKindOf(server: Server): 'rabbitmq' | 'kafka' | undefined {
  const names = namesOf(server);
  return names.includes('ServerRMQ') ? 'rabbitmq' : names.includes('ServerKafka') ? 'kafka' : undefined;
}

export const declaredOn = ({ extras }: ServerHandler): DeclaredConsumer | undefined =>
  extras?.[CONSUMER] as DeclaredConsumer | undefined;
