import type { IncomingMessage, RequestListener, Server, ServerResponse } from 'node:http';
import { BadRequestException, HttpException } from '@nestjs/common';

/** The parts of a Fastify instance that its router shows. */
export interface FastifyRouter {
  readonly server: Server;
  readonly initialConfig: {
    readonly maxParamLength?: number;
    readonly routerOptions?: { readonly maxParamLength?: number };
  };
  findRoute(request: { method?: string; url?: string }): { readonly searchParams?: object } | null;
}

/** Fastify rejects a malformed or overlong URL before any hook runs. This listener sees such requests first. */
export function catchRouterFaults(
  fastify: FastifyRouter,
  onFault: (fault: HttpException, request: IncomingMessage, response: ServerResponse) => void,
): void {
  const { server, initialConfig } = fastify;
  const safeLength = Math.min(
    initialConfig.maxParamLength ?? 100,
    initialConfig.routerOptions?.maxParamLength ?? 100,
  );
  const listeners = server.listeners('request') as RequestListener[];

  server.removeAllListeners('request').on('request', (request: IncomingMessage, response: ServerResponse) => {
    const { url = '' } = request;
    const fault = url.length > safeLength || url.includes('%') ? faultOf(request, fastify) : undefined;
    if (fault) onFault(fault, request, response);
    else for (const listener of listeners) listener.call(server, request, response);
  });
}

function faultOf({ method, url = '' }: IncomingMessage, fastify: FastifyRouter): HttpException | undefined {
  try {
    decodeURIComponent(url.split(/[?#]/, 1)[0]!);
  } catch {
    return new BadRequestException('The URL is not valid');
  }
  // For a parameter that is too long, the router finds a stand-in route, which has no query.
  const route = fastify.findRoute({ method, url });
  return route && !route.searchParams ? new HttpException({ code: 'URI_TOO_LONG' }, 414) : undefined;
}
