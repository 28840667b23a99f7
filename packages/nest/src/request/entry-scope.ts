import type { ArgumentsHost } from '@nestjs/common';
import { currentScope, type Scope } from '../../../core/src/internal.js';
import { read } from '../../../errors/src/internal.js';
import { exchangeOf, knownExchangeOf } from './http-exchange.js';
import { headersIn } from './message-headers.js';
import { REQUEST_ID_HEADER, RequestScope, type Sent } from './request-scope.js';

/** The scope of one message, gateway event, or GraphQL operation over a WebSocket. */
export class MessageScope extends RequestScope {
  isAwaited = false;

  constructor(
    readonly host: ArgumentsHost,
    offeredId?: unknown,
  ) {
    super(offeredId);
  }

  override get sent(): Sent | undefined {
    if (this.host.getType() !== 'rpc') return undefined;
    return { data: this.host.getArgByIndex(0), headers: headersIn(this.host.getArgByIndex(1)) };
  }
}

/** A connection lives in the context of whatever opened it, so only this message's own scope is kept. */
function messageScopeOf(host: ArgumentsHost, offeredId?: unknown): Scope {
  const scope = currentScope();
  return scope instanceof MessageScope && scope.host === host ? scope : new MessageScope(host, offeredId);
}

/** A server with a context of its own may not pass on the HTTP request, which then shows only in the running scope. */
function graphqlScopeOf(host: ArgumentsHost): Scope {
  const scope = currentScope();
  return scope?.request?.isAwaited ? scope : messageScopeOf(host);
}

/** The scope for a handler that is about to run. */
export function openScope(host: ArgumentsHost): Scope {
  switch (host.getType<string>()) {
    case 'http':
      return exchangeOf(host.getArgByIndex(0), host.getArgByIndex(1));
    case 'graphql':
      return knownExchangeOf(read(host.getArgByIndex(2), 'req')) ?? graphqlScopeOf(host);
    case 'rpc':
      return messageScopeOf(host, headersIn(host.getArgByIndex(1))[REQUEST_ID_HEADER]);
    case 'ws':
      return messageScopeOf(host);
    default:
      return currentScope() ?? new RequestScope();
  }
}

/** The scope of a handler that has failed. A guard's failure comes before one was opened. */
export function scopeOfFailure(host: ArgumentsHost): Scope {
  const scope = currentScope();
  return scope instanceof MessageScope ? scope : openScope(host);
}
