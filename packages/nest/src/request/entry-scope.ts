import type { ArgumentsHost } from '@nestjs/common';
import { currentScope, type Scope } from '../../../core/src/context/scope.js';
import { exchangeOf } from '../http/http-exchange.js';
import { RequestScope } from './request-scope.js';

/** The scope of the request or message that a handler is serving. */
export function scopeOfEntry(host: ArgumentsHost): Scope {
  if (host.getType() === 'http') return exchangeOf(host.getArgByIndex(0), host.getArgByIndex(1));
  return currentScope() ?? new RequestScope();
}
