import {
  type CallHandler,
  type ExecutionContext,
  Inject,
  Injectable,
  type NestInterceptor,
  Optional,
} from '@nestjs/common';
import { finalize, type Observable } from 'rxjs';
import { read } from '../../../platform/src/internal.js';
import { RouteGate } from '../admission/route-gate.js';
import type { Route } from '../admission/route-table.js';
import { ARRANGE, RANK } from '../compat/interceptor-chain.js';
import { answersMessage, isRouteHandler } from '../compat/route-metadata.js';
import { FailureReporter } from '../envelope/failure-reporter.js';
import { openScope } from '../request/entry-scope.js';
import { handleIn } from '../request/handle-in.js';
import { HttpExchange } from '../request/http-exchange.js';
import { MessageScope } from '../request/message-scope.js';
import { watchEvents } from '../transports/streamed-failures.js';

/**
 * Opens the request context for a handler that has none, such as a message's, applies per-user limits,
 * and watches a route's server-sent events. `ResilienceModule` gives it to each handler that needs it.
 */
@Injectable()
export class ResilienceInterceptor implements NestInterceptor {
  /** @internal */
  readonly [RANK] = 0;

  @Optional()
  @Inject(FailureReporter)
  private readonly reporter: FailureReporter | undefined;

  @Optional()
  @Inject(RouteGate)
  private readonly gate: RouteGate | undefined;

  /** With any interceptor at all, Nest runs a handler through RxJS, which a plain route need not pay for. @internal */
  [ARRANGE](interceptors: readonly object[], controller: object, handler: object): readonly object[] {
    const route = isRouteHandler(handler)
      ? this.gate?.table.find(controller.constructor, handler)
      : undefined;
    const isNeeded = !route || route.isEventStream || route.afterGuards.length > 0;
    return isNeeded ? interceptors : interceptors.filter((each) => read(each, RANK) !== this[RANK]);
  }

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
    if (scope instanceof MessageScope && scope.isFor(context) && hasClient(context)) {
      scope.isAwaited = true;
      return handleIn(scope, next).pipe(finalize(() => (scope.isAwaited = false)));
    }

    const results = handleIn(scope, next);
    const { reporter } = this;
    if (!reporter?.hasFilter || !(scope instanceof HttpExchange)) return results;
    return route?.isEventStream ? watchEvents(results, scope, reporter) : results;
  }
}

function hasClient(context: ExecutionContext): boolean {
  return context.getType<string>() === 'graphql' || answersMessage(context.getHandler());
}
