import { type CallHandler, type ExecutionContext, Injectable, type NestInterceptor } from '@nestjs/common';
import { Observable } from 'rxjs';
import { currentScope, runInScope, type Scope } from '../../core/src/context/scope.js';
import { scopeOfEntry } from './request/entry-scope.js';

/**
 * Opens the request context for a handler that has none: a message, a gateway event, or a route whose
 * middleware lost it. `ResilienceModule` installs it globally.
 */
@Injectable()
export class ResilienceInterceptor implements NestInterceptor {
  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    return handleIn(scopeOfEntry(context), next);
  }
}

function handleIn(scope: Scope, next: CallHandler): Observable<unknown> {
  if (currentScope() === scope) return next.handle();
  return new Observable((subscriber) => runInScope(scope, () => next.handle().subscribe(subscriber)));
}
