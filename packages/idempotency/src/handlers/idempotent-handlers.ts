import { ConfigurationError } from '../../../core/src/index.js';
import {
  type FeatureContext,
  type FeatureHooks,
  handlersIn,
  type HttpExchange,
  isChainPatched,
  isMessageHandler,
  isRouteHandler,
} from '../../../nest/src/internal.js';
import { startUploadDigest } from '../http/request-body.js';
import { type DeclaredIdempotent, IDEMPOTENT } from '../options/declaration.js';
import type { AppSettings } from '../options/idempotent.options.js';
import { RecordRepository } from '../storage/record-repository.js';
import { IdempotentHandler } from './idempotent-handler.js';

/** The app's handlers that have `@Idempotent`, checked as it starts. */
export class IdempotentHandlers implements FeatureHooks {
  readonly records: RecordRepository;
  /** The classes whose interceptors were put in order. */
  readonly arranged = new Set<unknown>();
  private all: IdempotentHandler[] | undefined;
  /** Which HTTP requests may turn out to have a key. */
  private keyedRequests: 'none' | 'with-header' | 'any' = 'none';

  constructor(private readonly app: FeatureContext<AppSettings>) {
    this.records = new RecordRepository(app);
  }

  find(type: unknown, method: object): IdempotentHandler {
    const { key } = Reflect.getMetadata(IDEMPOTENT, method) as DeclaredIdempotent;
    const found = this.handlers.find(({ handler }) => handler.type === type && handler.key === key);
    if (found && this.arranged.has(type)) return found;
    throw interceptorOrderError(String(key));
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
    if (this.all) return this.all;
    const declaring = handlersIn(this.app.modules).filter(({ method }) =>
      Reflect.hasMetadata(IDEMPOTENT, method),
    );
    this.all = declaring.map((handler) => {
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
      return new IdempotentHandler(handler, this.app, this.records);
    });
    return this.all;
  }
}

function interceptorOrderError(name: string): Error {
  return new ConfigurationError(
    `@Idempotent on ${name}: it cannot be put outside the other interceptors, so it would store answers before they are ` +
      'serialized; install one copy of @nestjs/core, of a version that this release supports.',
  );
}
