import 'reflect-metadata';
import { ConfigurationError } from '../../../core/src/index.js';
import { isSiblingCall, type Owner } from '../../../core/src/internal.js';
import { classNameOf } from './class-name.js';
import type { Declaration } from './declaration.js';
import { bindingOf, makeBindable } from './instance-binding.js';
import { type Invoker, invokerFor } from './invoker.js';
import { declaredOn, register } from './method-registry.js';

export type Method = (...args: unknown[]) => unknown;

/** One call of a method, before any policy has seen it. */
export interface Invocation {
  readonly method: Method;
  readonly self: unknown;
  readonly args: readonly unknown[];
  readonly owner: Owner;
}

/** A decorated method, as its class declares it. It holds no state of any app. */
export class GuardedMethod {
  /** From the top decorator down. There are none if only the decorators on its class guard it. */
  readonly declarations: Declaration[] = [];
  warnedUnbound = false;
  /** What the policies run: the method, inside any other library's decorators that stand below our topmost. */
  body: Method;
  private wrapper: Method | undefined;
  private invoker: Invoker | undefined;

  private constructor(
    /** The prototype, or the class for a static method. */
    readonly host: object,
    readonly key: string | symbol,
    readonly original: Method,
  ) {
    this.body = original;
  }

  /** The method's record. Each decorator moves the policies up to where it stands. */
  static of(
    host: object,
    key: string | symbol,
    descriptor: PropertyDescriptor | undefined,
    decorator: string,
  ): GuardedMethod {
    const known = declaredOn(host);
    const existing = known.find((method) => method.key === key);

    if (typeof descriptor?.value !== 'function') {
      throw new ConfigurationError(
        key === undefined
          ? `@${decorator} on ${classNameOf(host)}: it cannot stand on a class; decorate an async method.`
          : `@${decorator} on ${classNameOf(host)}.${String(key)}: that is not a method; decorate an async method.`,
      );
    }
    const method = existing ?? new GuardedMethod(host, key, descriptor.value as Method);
    descriptor.value = method.wrap(descriptor.value as Method);
    if (existing) return existing;
    if (known.length === 0) makeBindable(host);
    register(method);
    return method;
  }

  declare(declaration: Declaration): void {
    this.declarations.unshift(declaration);
  }

  wrap(body: Method): Method {
    if (body === this.wrapper) return body;
    // An earlier wrapper is now inside the body, and only passes the call on.
    const invoke = (self: unknown, args: unknown[]): unknown =>
      this.wrapper === wrapper ? this.invoke(self, args) : body.apply(self, args);
    function wrapper(this: unknown, ...args: unknown[]): unknown {
      return invoke(this, args);
    }

    imitate(wrapper, this.wrapper ?? this.original, body);
    this.body = body;
    this.wrapper = wrapper;
    return wrapper;
  }

  private invoke(self: unknown, args: unknown[]): unknown {
    const binding = bindingOf(self, this.host);
    if (this.declarations.length === 0 && (isSiblingCall(binding.instance) || !binding.covers(this)))
      return this.body.apply(self, args);
    return (this.invoker ??= invokerFor(this))(binding, self, args);
  }
}

/** Gives a wrapper the name, length, metadata and properties by which Nest and other libraries know a method. */
export function imitate(wrapper: Method, original: Method, body = original): Method {
  Object.defineProperties(wrapper, { name: { value: original.name }, length: { value: original.length } });
  for (const source of [original, body]) {
    for (const key of Reflect.getOwnMetadataKeys(source))
      Reflect.defineMetadata(key, Reflect.getOwnMetadata(key, source), wrapper);
  }
  return Object.assign(wrapper, body);
}
