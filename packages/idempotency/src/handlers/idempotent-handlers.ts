import type { ExecutionContext } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import { ConfigurationError } from '../../../core/src/index.js';
import type { RequestScope, Runtime } from '../../../core/src/internal.js';
import {
  type Binder,
  type FailureReporter,
  type FeatureHooks,
  HandlerCall,
  handlersIn,
  HttpExchange,
  isChainPatched,
  isMessageHandler,
  isRouteHandler,
} from '../../../nest/src/internal.js';
import { parseOptions } from '../../../options/src/internal.js';
import { type DeclaredIdempotent, IDEMPOTENT } from '../declaration.js';
import { KeyedHttpRequest } from '../http/keyed-http-request.js';
import { startUploadDigest } from '../http/request-body.js';
import { idempotentSchema } from '../idempotent.options.js';
import { KeyedMessage } from '../requests/keyed-message.js';
import type { KeyedRequest } from '../requests/keyed-request.js';
import type { RecordRepository } from '../storage/record-repository.js';
import { IdempotentHandler } from './idempotent-handler.js';

/** The app's handlers that have `@Idempotent`, checked as it starts. */
export class IdempotentHandlers implements FeatureHooks {
  /** The classes whose interceptors were put in order. */
  readonly arranged = new Set<unknown>();
  private all: IdempotentHandler[] | undefined;
  /** Which HTTP requests may turn out to have a key. */
  private keyedRequests: 'none' | 'with-header' | 'any' = 'none';

  constructor(
    private readonly runtime: Runtime,
    readonly records: RecordRepository,
    private readonly reporter: FailureReporter,
    private readonly binder: Binder,
    private readonly modules: ModulesContainer,
  ) {}

  find(type: unknown, method: object): IdempotentHandler {
    const { key } = Reflect.getMetadata(IDEMPOTENT, method) as DeclaredIdempotent;
    const found = this.handlers.find(({ handler }) => handler.type === type && handler.key === key);
    if (found && this.arranged.has(type)) return found;
    throw interceptorOrderError(String(key));
  }

  keyedRequestOf(
    scope: RequestScope,
    context: ExecutionContext,
    { handler }: IdempotentHandler,
  ): KeyedRequest {
    return scope instanceof HttpExchange
      ? new KeyedHttpRequest(scope, handler)
      : new KeyedMessage(scope, context, handler, this.reporter);
  }

  onRequest({ incoming }: HttpExchange): void {
    if (this.keyedRequests === 'none') return;
    if (this.keyedRequests === 'any' || 'idempotency-key' in incoming.headers) startUploadDigest(incoming);
  }

  async onModuleInit(): Promise<void> {
    const routes = this.handlers.filter(({ handler }) => isRouteHandler(handler.method));
    if (routes.length > 0)
      this.keyedRequests = routes.some(({ settings }) => settings.key) ? 'any' : 'with-header';
    const [first] = this.handlers;
    if (first) await this.records.check(`@Idempotent on ${first.handler.name}`);
  }

  onApplicationBootstrap(): void {
    if (this.handlers.length > 0 && !isChainPatched())
      throw interceptorOrderError(this.handlers[0]!.handler.name);
  }

  onApplicationShutdown(): Promise<void> {
    return this.records.drain();
  }

  private get handlers(): IdempotentHandler[] {
    return (this.all ??= this.build());
  }

  private build(): IdempotentHandler[] {
    const { runtime, records, reporter } = this;
    const declaring = handlersIn(this.modules).filter(({ method }) =>
      Reflect.hasMetadata(IDEMPOTENT, method),
    );
    return declaring.map((handler) => {
      const { name, method } = handler;
      const place = `@Idempotent on ${name}`;
      if (!isRouteHandler(method) && !isMessageHandler(method))
        throw new ConfigurationError(
          `${place}: this is no HTTP route or message handler; for a method that is safe to repeat, use @Retry({ idempotent: true }).`,
        );
      if (isMessageHandler(method) && declaring.some((other) => other !== handler && other.name === name))
        throw new ConfigurationError(
          `${place}: two handlers have this name, and would share their keys; rename one.`,
        );
      const settings = parseOptions(
        idempotentSchema,
        (Reflect.getMetadata(IDEMPOTENT, method) as DeclaredIdempotent).options,
        place,
      );
      return new IdempotentHandler(handler, settings, new HandlerCall(handler, this.binder, runtime), {
        runtime,
        records,
        reporter,
      });
    });
  }
}

function interceptorOrderError(name: string): Error {
  return new ConfigurationError(
    `@Idempotent on ${name}: it cannot be put outside the other interceptors, so it would store answers before they are ` +
      'serialized; install one copy of @nestjs/core, of a version that this release supports.',
  );
}
