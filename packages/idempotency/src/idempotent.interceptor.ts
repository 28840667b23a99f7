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
import type { FirstRun } from './first-run.js';
import { idempotencyFeature } from './idempotency.feature.js';
import type { IdempotentHandlers } from './idempotent-handlers.js';

/** By the request's scope. The handler's wrapper finds it there too. */
export const firstRuns = processWide('first-runs', () => new WeakMap<object, FirstRun>());

const byContext = new WeakMap<ExecutionContext, FirstRun>();

const innermost: NestInterceptor = {
  intercept(context, next) {
    // An interceptor may have lost the context, as an upload's parser does.
    const run = byContext.get(context);
    return run ? handleIn(run.scope, { handle: () => run.inside(next) }) : next.handle();
  },
};

/** Stands outside every interceptor of the app, so that it keeps what the client was sent, and a replay runs none. */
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
