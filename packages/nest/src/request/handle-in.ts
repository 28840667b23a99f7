import type { CallHandler } from '@nestjs/common';
import { Observable } from 'rxjs';
import { currentScope, runInScope, type Scope } from '../../../core/src/internal.js';

/** Runs the rest of a handler's interceptors in the scope. */
export function handleIn(scope: Scope, next: CallHandler): Observable<unknown> {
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
