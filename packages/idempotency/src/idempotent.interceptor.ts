import { AsyncResource } from 'node:async_hooks';
import {
  type CallHandler,
  type ExecutionContext,
  Inject,
  Injectable,
  type NestInterceptor,
} from '@nestjs/common';
import { defer, mergeAll, Observable, type Subscriber } from 'rxjs';
import type { RequestScope } from '../../core/src/internal.js';
import {
  ARRANGE,
  type Arranging,
  FeatureHost,
  handleIn,
  openScope,
  oursFirst,
  RANK,
} from '../../nest/src/internal.js';
import type { FirstRun } from './handlers/first-run.js';
import type { IdempotentHandlers } from './handlers/idempotent-handlers.js';
import { idempotencyFeature } from './idempotency.feature.js';

/** Keyed twice: by the request's scope for the handler's wrapper, and by the execution context for `innermost`. */
export const firstRuns = new WeakMap<object, FirstRun>();

const innermost: NestInterceptor = {
  intercept(context, next) {
    // An interceptor may have lost the context, as an upload's parser does.
    const run = firstRuns.get(context);
    if (!run) return next.handle();
    const handled = handleIn(run.scope, { handle: () => run.runHandler(next) });
    // Nest 11 subscribes later, outside any async context that the app's interceptors have opened.
    return new Observable(
      AsyncResource.bind((subscriber: Subscriber<unknown>) => handled.subscribe(subscriber)),
    );
  },
};

/** Runs outside all of the app's interceptors, so that it stores what the client was sent, and a replay skips them. */
@Injectable()
export class IdempotentInterceptor implements NestInterceptor, Arranging {
  readonly [RANK] = 2;
  private readonly handlers: IdempotentHandlers;

  constructor(@Inject(FeatureHost) host: FeatureHost) {
    this.handlers = host.get(idempotencyFeature);
  }

  [ARRANGE](interceptors: readonly object[], controller: object): readonly object[] {
    this.handlers.arranged.add(controller.constructor);
    return [...oursFirst(interceptors), innermost];
  }

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const idempotent = this.handlers.find(context.getClass(), context.getHandler());
    const scope = openScope(context) as RequestScope;
    const onRun = (run: FirstRun): void => void firstRuns.set(scope, run).set(context, run);
    const handled = defer(() => idempotent.handle(scope, context, next, onRun)).pipe(mergeAll());
    return handleIn(scope, { handle: () => handled });
  }
}
