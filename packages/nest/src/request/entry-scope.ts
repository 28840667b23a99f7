import type { ArgumentsHost } from '@nestjs/common';
import { currentScope, RequestScope, type Scope } from '../../../core/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import { exchangeIn, knownExchangeOf } from './http-exchange.js';
import { MessageScope } from './message-scope.js';

/** A connection lives in the context of whatever opened it, so only this message's own scope is kept. */
export function messageScopeOf(host: ArgumentsHost): MessageScope {
  const scope = currentScope();
  return scope instanceof MessageScope && scope.isFor(host) ? scope : new MessageScope(host);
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
      return exchangeIn(host);
    case 'graphql':
      return knownExchangeOf(read(host.getArgByIndex(2), 'req')) ?? graphqlScopeOf(host);
    case 'rpc':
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
