import type { ModulesContainer } from '@nestjs/core';
import { ConfigurationError, type ResilienceSnapshot } from '../../../core/src/index.js';
import {
  acknowledgingChannels,
  answersMessage,
  type FeatureContext,
  type FeatureHooks,
  type Handler,
  handlerExtrasOf,
  handlersIn,
  isMessageHandler,
  patternsOf,
  takesMoreThanPayload,
} from '../../../nest/src/internal.js';
import { callMethod, firstFound, wrap } from '../../../platform/src/internal.js';
import type { Server, ServerHandler } from '../broker/broker-adapter.js';
import { consumerSettings } from '../options/consumer.options.js';
import { consumerIn, type DeclaredConsumer } from '../options/declaration.js';
import { brokerKindOf, ConsumingServer } from './consuming-server.js';

/** Attaches `@Consumer` to each transport server as it starts to listen, and drains its events before it closes. */
export class Consumers implements FeatureHooks {
  /** The event handlers on RabbitMQ or Kafka whose failed events are lost, for the audit. */
  readonly unprotected: { readonly name: string; readonly kind: 'rabbitmq' | 'kafka' }[] = [];
  private readonly servers: ConsumingServer[] = [];

  constructor(private readonly app: FeatureContext) {
    // The registry also replays the servers that it has already.
    app.modules.getRpcTargetRegistry?.<Server>().subscribe((server) => {
      let hasListened = false;
      wrap(server, 'listen', (self, args, listen) => {
        if (!hasListened) this.takeOver(server);
        hasListened = true;
        return listen.apply(self, args);
      });
    });
  }

  onModuleInit(): void {
    for (const { name, method } of handlersIn(this.app.modules)) {
      const declared = consumerIn(handlerExtrasOf(method));
      if (!declared) continue;
      if (!isMessageHandler(method) || answersMessage(method))
        throw new ConfigurationError(
          `@Consumer on ${name}: this handles no event; add @EventPattern, or remove @Consumer.`,
        );
      consumerSettings(declared);
    }
  }

  snapshot(): Pick<ResilienceSnapshot, 'consumers'> {
    if (this.servers.length === 0) return {};
    const consumers = this.servers.flatMap(({ subscriptions, stopCause: stopped }) =>
      subscriptions.map(({ name, counts }) => ({
        name,
        ...counts,
        ...(stopped !== undefined && { stopped }),
      })),
    );
    return { consumers };
  }

  async drain(): Promise<void> {
    await Promise.all(this.servers.map((server) => server.drain()));
  }

  private takeOver(server: Server): void {
    const kind = brokerKindOf(server);
    const chains = [...(server.getHandlers?.() ?? [])].map(([pattern, head]) => ({
      pattern,
      chain: chainFrom(head),
    }));
    const consumed = chains.filter(({ chain }) => chain.some(declaredOn));
    const plainHandlers = plainHandlersOf(this.app.modules, server);
    const others = chains
      .filter((each) => kind && !consumed.includes(each))
      .map(({ pattern }) => ({ pattern, handlers: plainHandlers(pattern) }))
      .filter(({ handlers }) => handlers.length > 0);
    const acknowledges = kind === 'rabbitmq' && server.options?.noAck === false;
    if (kind && !acknowledges) this.unprotected.push(...namesIn(others).map((name) => ({ name, kind })));
    if (acknowledges)
      wrap(server, 'handleMessage', (self, args, handle) => {
        acknowledgingChannels.add(args[1] as object);
        return handle.apply(self, args);
      });
    if (consumed.length === 0) return;

    const consuming = new ConsumingServer(server, firstFound(consumed[0]!.chain, declaredOn)!.name, this.app);
    for (const { pattern, chain } of consumed) consuming.subscribe(pattern, chain);
    this.servers.push(consuming);
    // `close()` on a microservice closes its server before any hook runs.
    wrap(server, 'close', (self, args, close) => consuming.close().then(() => close.apply(self, args)));
    if (!acknowledges) return;

    const byHand = others.filter(({ handlers }) => handlers.some(maySettleByHand));
    for (const each of others) if (!byHand.includes(each)) consuming.acknowledgeFor(each.pattern);
    // A `@MessagePattern` also receives what a client emits, and that has no reply to settle it.
    for (const { pattern, chain } of chains) if (!chain[0]!.isEventHandler) consuming.acknowledgeFor(pattern);
    if (byHand.length > 0)
      this.app.runtime.warnings.once(
        `unconsumed ${namesIn(byHand).join()}`,
        () =>
          `These handlers share a queue with a @Consumer, and have none: ${namesIn(byHand).join(', ')}. Add it, or acknowledge their events by hand; otherwise those fill the prefetch, and stop the queue.`,
      );
  }
}

const declaredOn = ({ extras }: ServerHandler): DeclaredConsumer | undefined => consumerIn(extras);

const namesIn = (patterns: readonly { handlers: readonly Handler[] }[]): string[] =>
  [...new Set(patterns.flatMap(({ handlers }) => handlers))].map(({ name }) => name);

const chainFrom = (head: ServerHandler | undefined): ServerHandler[] =>
  head ? [head, ...chainFrom(head.next)] : [];

/** The handlers of one of a server's event patterns that have no `@Consumer`. */
function plainHandlersOf(modules: ModulesContainer, server: Server): (pattern: unknown) => Handler[] {
  const plain = handlersIn(modules).filter(
    ({ method }) =>
      isMessageHandler(method) && !answersMessage(method) && !consumerIn(handlerExtrasOf(method)),
  );
  // Nest normalizes an object pattern to a string.
  return (pattern) =>
    plain.filter(({ method }) =>
      patternsOf(method).some(
        (own) => own === pattern || callMethod(server, 'normalizePattern', own) === pattern,
      ),
    );
}

/** A handler that has the context may settle its message itself, also after it has returned. */
const maySettleByHand = ({ type, key }: Handler): boolean =>
  takesMoreThanPayload({ host: type.prototype!, key });
