import {
  type CallHandler,
  type ExecutionContext,
  Inject,
  Injectable,
  type NestInterceptor,
  Optional,
} from '@nestjs/common';
import { finalize, Observable } from 'rxjs';
import { currentScope, runInScope, type Scope } from '../../../core/src/internal.js';
import { answersMessage } from '../compat/route-metadata.js';
import { FailureReporter } from '../errors/failure-reporter.js';
import { MessageScope, openScope } from '../request/entry-scope.js';
import { HttpExchange } from '../request/http-exchange.js';
import { RouteGate } from '../routes/route-gate.js';
import type { Route } from '../routes/route-table.js';
import { watchEvents } from '../transports/streamed-failures.js';

/**
 * Opens the request context for a handler that has none, such as a message's, applies per-user limits,
 * and watches a route's server-sent events. `ResilienceModule` installs it globally.
 */
@Injectable()
export class ResilienceInterceptor implements NestInterceptor {
  @Optional()
  @Inject(FailureReporter)
  private readonly reporter: FailureReporter | undefined;

  @Optional()
  @Inject(RouteGate)
  private readonly gate: RouteGate | undefined;

  intercept(
    context: ExecutionContext,
    next: CallHandler,
  ): Observable<unknown> | Promise<Observable<unknown>> {
    const { gate } = this;
    const route = gate?.routeOf(context);
    return gate && route?.afterGuards.length
      ? gate.afterGuards(context, route).then(() => this.handle(context, next, route))
      : this.handle(context, next, route);
  }

  private handle(
    context: ExecutionContext,
    next: CallHandler,
    route: Route | undefined,
  ): Observable<unknown> {
    const scope = openScope(context);
    if (scope instanceof MessageScope && scope.host === context && hasClient(context)) {
      scope.isAwaited = true;
      return handleIn(scope, next).pipe(finalize(() => (scope.isAwaited = false)));
    }

    if (scope instanceof HttpExchange) scope.hasReachedHandler = true;
    const results = handleIn(scope, next);
    const { reporter } = this;
    if (!reporter || reporter.options.filter === false || !(scope instanceof HttpExchange)) return results;
    return route?.isEndless ? watchEvents(results, scope, reporter) : results;
  }
}

function hasClient(context: ExecutionContext): boolean {
  return context.getType<string>() === 'graphql' || answersMessage(context.getHandler());
}

function handleIn(scope: Scope, next: CallHandler): Observable<unknown> {
  if (currentScope() === scope) return next.handle();
  return new Observable((subscriber) =>
    runInScope(scope, () =>
      next.handle().subscribe({
        next: (result) => subscriber.next(result),
        // The filter runs inside this call, and must find the same request id.
        error: (error: unknown) => runInScope(scope, () => subscriber.error(error)),
        complete: () => subscriber.complete(),
      }),
    ),
  );
}
