// What a decorator does to the class that it stands on. It runs after the decorators of all the methods.
import { types } from 'node:util';
import { Logger } from '@nestjs/common';
import { isSiblingCall, runAsShutdownOf } from '../../../core/src/internal.js';
import { isObject, readText } from '../../../platform/src/internal.js';
import { LOG_CONTEXT } from '../log/log-context.js';
import {
  declaredOnClass,
  declareOnClass,
  exemptNamesOf,
  prototypeChainOf,
  SHUTDOWN_HOOKS,
} from './class-coverage.js';
import { classNameOf } from './class-name.js';
import type { Declaration } from './declaration.js';
import { GuardedMethod, imitate, type Method } from './guarded-method.js';
import { identityOf } from './identity.js';
import { returnTypeOf } from './invoker.js';
import { guardedMethodsOf } from './method-registry.js';

interface Member {
  /** The prototype that declares it. */
  readonly host: object;
  readonly key: string;
  readonly method: Method;
}

export function coverClass(prototype: object, declaration: Declaration): void {
  if (declaredOnClass(prototype).length === 0) wrapMethods(prototype, declaration.decorator);
  declareOnClass(prototype, declaration);
}

function wrapMethods(prototype: object, decorator: string): void {
  const exempt = exemptNamesOf(prototype);
  const guarded = guardedMethodsOf(prototype);
  for (const member of methodsOf(prototype)) {
    const { host, key, method } = member;
    const isInherited = host !== prototype;
    const isLeftAlone =
      exempt.includes(key) ||
      // The base class may be a library's, which calls such methods in ways of its own.
      (isInherited && key.startsWith('_')) ||
      // Its policies stay where its own decorators put them among those of other libraries.
      guarded.some((each) => each.key === key && Reflect.get(each.host, key) === method);
    const result = isLeftAlone ? 'other' : resultOf(member);

    const descriptor = { value: method, writable: true, configurable: true };
    if (result === 'promise') GuardedMethod.of(prototype, key, descriptor, decorator);
    else if (SHUTDOWN_HOOKS.includes(key)) descriptor.value = asShutdownHook(method);
    else if (result === 'unknown' && !isInherited) descriptor.value = warningOfPromise(member, decorator);
    // Nest registers routes in the order of the methods, so each inherited handler moves down with the covered ones.
    if (descriptor.value !== method || (isInherited && Reflect.getOwnMetadataKeys(method).length > 0))
      Object.defineProperty(prototype, key, descriptor);
  }
}

/** The methods of a class, its own first. No getter is run. */
function methodsOf(prototype: object): Member[] {
  const seen = new Set(['constructor']);
  return prototypeChainOf(prototype).flatMap((host) =>
    Object.entries(Object.getOwnPropertyDescriptors(host)).flatMap(([key, { value }]) => {
      if (seen.has(key)) return [];
      seen.add(key);
      return typeof value === 'function' ? [{ host, key, method: value as Method }] : [];
    }),
  );
}

/** TypeScript records a declared return type only for a method with a decorator, and an interface as `Object`. */
function resultOf(member: Member): 'promise' | 'other' | 'unknown' {
  if (types.isGeneratorFunction(member.method)) return 'other';
  const declared = readText(returnTypeOf(member), 'name') ?? 'Object';
  if (declared === 'Promise') return 'promise';
  // Another library's `async` wrapper may stand around a method that gives an Observable.
  if (declared !== 'Object') return 'other';
  return types.isAsyncFunction(member.method) ? 'promise' : 'unknown';
}

function asShutdownHook(hook: Method): Method {
  return imitate(function (this: unknown, ...args: unknown[]): unknown {
    const run = (): unknown => hook.apply(this, args);
    return isObject(this) ? runAsShutdownOf(identityOf(this), run) : run();
  }, hook);
}

/** A method that may be synchronous cannot be covered. If it turns out to return a promise, the user is told once. */
function warningOfPromise({ host, key, method }: Member, decorator: string): Method {
  let hasWarned = false;
  return imitate(function (this: unknown, ...args: unknown[]): unknown {
    const result = method.apply(this, args);
    if (hasWarned || !types.isPromise(result) || (isObject(this) && isSiblingCall(identityOf(this))))
      return result;
    hasWarned = true;
    new Logger(LOG_CONTEXT).warn(
      `${classNameOf(host)}.${key} returns a promise but is not async, so @${decorator} on its class does not cover it; mark it async.`,
    );
    return result;
  }, method);
}
