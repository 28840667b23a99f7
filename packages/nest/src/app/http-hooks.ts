import type { IncomingMessage } from 'node:http';
import type { Server } from 'node:net';
import { Inject, Injectable, NotFoundException, type OnApplicationBootstrap } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { ConfigurationError } from '../../../core/src/index.js';
import { currentScope, Propagation, runInScope, Runtime } from '../../../core/src/internal.js';
import { read, wrap } from '../../../platform/src/internal.js';
import { beforeOtherFilters } from '../compat/exceptions-handler.js';
import { type ExpressApp, isMounted } from '../compat/express-app.js';
import { catchRouterFaults, type FastifyRouter } from '../compat/fastify-router.js';
import { patchInterceptorChain } from '../compat/interceptor-chain.js';
import { FailureReporter } from '../envelope/failure-reporter.js';
import { FeatureHost } from '../feature/feature-host.js';
import {
  exchangeOf,
  type FastifyReply,
  type FastifyRequest,
  HttpExchange,
  knownExchangeOf,
  openExchange,
  reserveExchange,
} from '../request/http-exchange.js';
import { enterMessage } from '../transports/enter-message.js';
import { GlobalExceptionFilter } from '../transports/global-exception.filter.js';
import { respondOverHttp } from '../transports/http.js';
import { watchFiles } from '../transports/streamed-failures.js';
import { toHttpException } from '../transports/to-http-exception.js';

type Hook<Request, Response> = (request: Request, response: Response, next: () => void) => void;

interface FastifyInstance extends FastifyRouter {
  addHook(name: 'onRequest', hook: Hook<FastifyRequest, FastifyReply>): unknown;
}

/** A middleware may have lost the request's context. */
function enterHandler(request: unknown, proceed: () => unknown): unknown {
  const scope = currentScope();
  const isInContext = scope instanceof HttpExchange && scope.frameworkRequest === request;
  const exchange = isInContext ? scope : knownExchangeOf(request);
  if (!exchange) return proceed();
  exchange.hasReachedHandler = true;
  return scope === exchange ? proceed() : runInScope(exchange, proceed);
}

/** Opens each request's context before all middleware, and responds to the errors that reach no filter. */
@Injectable()
export class HttpHooks implements OnApplicationBootstrap {
  private isStarted = false;
  private readonly propagation: Propagation;

  constructor(
    @Inject(HttpAdapterHost) private readonly host: HttpAdapterHost,
    @Inject(FailureReporter) private readonly reporter: FailureReporter,
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(FeatureHost) private readonly features: FeatureHost,
  ) {
    if (!host.init$)
      throw new ConfigurationError('ResilienceModule needs Nest 11.1.4 or later; upgrade @nestjs/core.');
    patchInterceptorChain(enterHandler, enterMessage);
    this.propagation = runtime.stateOf(Propagation);
    // A module's `configure()` would come after the body parser.
    host.init$.subscribe(() => {
      // A standalone app or a microservice has no adapter.
      const adapter = host.httpAdapter as HttpAdapterHost['httpAdapter'] | undefined;
      if (!adapter) return;
      if (adapter.getType() === 'fastify') this.hookFastify(adapter.getInstance());
      else this.hookExpress(adapter.getInstance());
      if (reporter.hasFilter) watchFiles(adapter, reporter);
      beforeOtherFilters(adapter, {
        ownFilter: GlobalExceptionFilter,
        rewrite: (exception, failed) => toHttpException(exception, failed, reporter),
      });
    });
  }

  onApplicationBootstrap(): void {
    this.isStarted = true;
    // supertest listens on a new port for each request.
    const server = (this.host.httpAdapter as HttpAdapterHost['httpAdapter'] | undefined)?.getHttpServer() as
      Server | undefined;
    if (server && this.runtime.watchers)
      wrap(server, 'listen', (self, args, listen) => {
        const exempt = (): unknown =>
          server.once('close', this.runtime.dependencies.exemptPort(Number(read(server.address(), 'port'))));
        const result = listen.apply(self, args);
        return (server.listening ? exempt() : server.prependOnceListener('listening', exempt), result);
      });
  }

  /** With Nest's format, the router's own error responses stay as they are. */
  private get respondsForRouter(): boolean {
    return this.reporter.hasFilter && this.reporter.options.format !== 'nest';
  }

  private receive(exchange: HttpExchange): HttpExchange {
    if (this.propagation.isOn) this.propagation.receive(exchange, { headers: exchange.incoming.headers });
    this.features.onRequest(exchange);
    return exchange;
  }

  private hookExpress(express: ExpressApp): void {
    let needsNotFoundHandler = this.respondsForRouter;
    wrap(express, 'handle', (self, args, handle) => {
      reserveExchange(args[0] as IncomingMessage);
      return handle.apply(self, args);
    });
    express.use((request, response, next) => {
      // Nest's 404 covers only the global prefix. Ours is added at the first request, so it follows every route.
      if (needsNotFoundHandler && this.isStarted && !isMounted(express)) {
        needsNotFoundHandler = false;
        express.use((unknownRequest, unanswered) => {
          const exchange = exchangeOf(unknownRequest, unanswered);
          const notFound = new NotFoundException(`Cannot ${unknownRequest.method} ${exchange.path}`);
          respondOverHttp(notFound, exchange, this.reporter);
        });
      }
      runInScope(this.receive(openExchange(request, response)), next);
    });
  }

  private hookFastify(fastify: FastifyInstance): void {
    fastify.addHook('onRequest', (request, reply, next) =>
      runInScope(this.receive(exchangeOf(request, reply)), next),
    );
    if (!this.respondsForRouter) return;
    catchRouterFaults(fastify, (fault, request, response) =>
      respondOverHttp(fault, exchangeOf(request, response), this.reporter),
    );
  }
}
