import type { IncomingMessage, ServerResponse } from 'node:http';
import { Inject, Injectable } from '@nestjs/common';
import { HttpAdapterHost } from '@nestjs/core';
import { runInScope } from '../../../core/src/context/scope.js';
import { exchangeOf, type FastifyReply, type FastifyRequest } from './http-exchange.js';

type Hook<Request, Response> = (request: Request, response: Response, next: () => void) => void;

interface FastifyInstance {
  addHook(name: 'onRequest', hook: Hook<FastifyRequest, FastifyReply>): unknown;
}

const openExchange: Hook<IncomingMessage | FastifyRequest, ServerResponse | FastifyReply> = (
  request,
  response,
  next,
) => runInScope(exchangeOf(request, response), next);

/** Opens each request's context before the body parser and all middleware, inside the global prefix or not. */
@Injectable()
export class HttpHooks {
  constructor(@Inject(HttpAdapterHost) host: HttpAdapterHost) {
    // A module's `configure()` would come after the body parser.
    host.init$.subscribe(() => {
      // A standalone app or a microservice has no adapter.
      const adapter = host.httpAdapter as HttpAdapterHost['httpAdapter'] | undefined;
      if (adapter?.getType() === 'fastify')
        adapter.getInstance<FastifyInstance>().addHook('onRequest', openExchange);
      else adapter?.use(openExchange);
    });
  }
}
