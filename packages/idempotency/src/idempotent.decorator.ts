import { UseInterceptors } from '@nestjs/common';
import { currentScope } from '../../core/src/internal.js';
import type { Method } from '../../nest/src/internal.js';
import { firstRuns, IdempotentInterceptor } from './idempotent.interceptor.js';
import { type DeclaredIdempotent, IDEMPOTENT } from './options/declaration.js';
import type { IdempotentOptions } from './options/idempotent.options.js';

const SWAGGER_EXTENSIONS = 'swagger/apiExtension';

/** Runs a route or a message handler once per `Idempotency-Key`, and gives a repeat the first response. It needs a `store`. */
export function Idempotent(options: IdempotentOptions = {}): MethodDecorator {
  return (target, key, descriptor: PropertyDescriptor) => {
    const original = descriptor.value as Method;
    // Only here is it known that the request has passed validation.
    function handler(this: unknown, ...args: unknown[]): unknown {
      firstRuns.get(currentScope()?.request ?? {})?.enterHandler();
      return original.apply(this, args);
    }
    descriptor.value = copyMethodIdentity(handler, original);
    Reflect.defineMetadata(IDEMPOTENT, { key, options } satisfies DeclaredIdempotent, handler);
    const extensions = Reflect.getMetadata(SWAGGER_EXTENSIONS, handler) as object | undefined;
    if (!options.key)
      Reflect.defineMetadata(
        SWAGGER_EXTENSIONS,
        { ...extensions, 'x-idempotent': { required: options.required === true } },
        handler,
      );
    UseInterceptors(IdempotentInterceptor)(target, key, descriptor);
  };
}

/** Nest reads a handler's route and name from the function that it finds. */
function copyMethodIdentity(wrapper: Method, original: Method): Method {
  Object.defineProperties(wrapper, { name: { value: original.name }, length: { value: original.length } });
  for (const key of Reflect.getOwnMetadataKeys(original))
    Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, original), wrapper);
  return wrapper;
}
