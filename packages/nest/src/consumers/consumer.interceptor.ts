import {
  type CallHandler,
  type ExecutionContext,
  Inject,
  Injectable,
  type NestInterceptor,
  Optional,
} from '@nestjs/common';
import { catchError, EMPTY, type Observable } from 'rxjs';
import { ConfigurationError } from '../../../core/src/index.js';
import type { HandlerCall } from '../binding/handlers.js';
import { ARRANGE, type Arranging, oursFirst, RANK } from '../compat/interceptor-chain.js';
import { IDEMPOTENT } from '../idempotency/idempotent-handlers.js';
import { openScope } from '../request/entry-scope.js';
import { handleIn } from '../request/handle-in.js';
import { Consumers } from './consumers.js';
import { HandlerTry } from './handler-try.js';

/** An interceptor between the two may have lost the async context. */
const tries = new WeakMap<ExecutionContext, { readonly scope: HandlerTry; readonly call: HandlerCall }>();

const innermost: NestInterceptor = {
  intercept(context, next) {
    const { scope, call } = tries.get(context)!;
    return handleIn(scope, { handle: () => call.run(next, {}, () => undefined) });
  },
};

/** Stands outside the app's interceptors, and hands the consumer a failure as it was thrown, before any filter. */
@Injectable()
export class ConsumerInterceptor implements NestInterceptor, Arranging {
  readonly [RANK] = 1;

  constructor(@Optional() @Inject(Consumers) private readonly consumers: Consumers) {
    if (!consumers)
      throw new ConfigurationError('@Consumer needs ResilienceModule.forRoot() in the root module.');
  }

  [ARRANGE](interceptors: readonly object[], _controller: object, handler: object): readonly object[] {
    // `@Idempotent` runs the handler as a call itself.
    return [...oursFirst(interceptors), ...(Reflect.hasMetadata(IDEMPOTENT, handler) ? [] : [innermost])];
  }

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const scope = openScope(context);
    if (!(scope instanceof HandlerTry))
      throw new ConfigurationError(
        `@Consumer on ${context.getClass().name}: the event did not come from a RabbitMQ or Kafka server of Nest's.`,
      );
    const call = this.consumers.callOf(context.getClass(), context.getHandler());
    scope.passGuards(call.idempotent);
    tries.set(context, { scope, call });
    return next.handle().pipe(catchError((error: unknown) => (scope.takeFailure(error), EMPTY)));
  }
}
