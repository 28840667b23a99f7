import {
  type CallHandler,
  type ExecutionContext,
  Inject,
  Injectable,
  type NestInterceptor,
} from '@nestjs/common';
import { defer, mergeAll, type Observable } from 'rxjs';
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
import { processWide } from '../../platform/src/internal.js';
import type { FirstRun } from './handlers/first-run.js';
import type { IdempotentHandlers } from './handlers/idempotent-handlers.js';
import { idempotencyFeature } from './idempotency.feature.js';

/** Keyed by the request's scope, so that the handler's wrapper can find its run. */
export const firstRuns = processWide('first-runs', () => new WeakMap<object, FirstRun>());

const byContext = new WeakMap<ExecutionContext, FirstRun>();

const innermost: NestInterceptor = {
  intercept(context, next) {
    // An interceptor may have lost the context, as an upload's parser does.
    const run = byContext.get(context);
    return run ? handleIn(run.scope, { handle: () => run.runHandler(next) }) : next.handle();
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
    const request = this.handlers.keyedRequestOf(scope, context, idempotent);
    const handle = (): Observable<unknown> =>
      defer(() =>
        idempotent.handle(request, next, (run) => (firstRuns.set(scope, run), byContext.set(context, run))),
      ).pipe(mergeAll());
    return handleIn(scope, { handle });
  }
}
