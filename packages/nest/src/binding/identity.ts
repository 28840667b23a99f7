import { sharedKey } from '../../../platform/src/internal.js';

// Nest's `instrument` option puts a proxy before each provider, and another before each alias of it. A method may
// then run with any of them, or the bare instance, as `this`. A property is the one thing that they all share.
const IDENTITY = Symbol.for(sharedKey('identity'));

/** The one object that stands for an instance and all its proxies. */
export function identityOf(instance: object): object {
  return (instance as { readonly [IDENTITY]?: object })[IDENTITY] ?? instance;
}

export function pinIdentity(instance: object): object {
  if (!Object.hasOwn(instance, IDENTITY)) Reflect.defineProperty(instance, IDENTITY, { value: instance });
  return identityOf(instance);
}

/** A frozen instance cannot be pinned, but a proxy that reads this getter from its target gives the target away. */
export function makeIdentifiable(prototype: object): void {
  Object.defineProperty(prototype, IDENTITY, {
    configurable: true,
    get(this: object): object {
      return this;
    },
  });
}
