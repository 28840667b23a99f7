export type Stop = () => void;
export type Method<Self> = (this: Self, ...args: unknown[]) => unknown;
export type Around<Self> = (self: Self, args: unknown[], original: Method<Self>) => unknown;

/** Wraps a method. If another tool has wrapped ours by the time that it stops, ours stays and does nothing. */
export function wrap<Self>(target: object, name: PropertyKey, around: Around<Self>): Stop | undefined {
  const own = Object.getOwnPropertyDescriptor(target, name);
  const found: unknown = Reflect.get(target, name);
  if (typeof found !== 'function') return undefined;
  const original = own ? (found as Method<Self>) : inherited<Self>(target, name);
  let isActive = true;
  function wrapper(this: Self, ...args: unknown[]): unknown {
    return isActive ? around(this, args, original) : original.apply(this, args);
  }
  // V8 then keeps it as a dictionary, so a busy path calls it with `Reflect.apply`, which looks nothing up on it.
  Object.defineProperties(wrapper, { name: { value: found.name }, length: { value: found.length } });
  const unowned = { writable: true, configurable: true };
  if (!Reflect.defineProperty(target, name, { ...(!own && unowned), value: wrapper })) return undefined;
  return () => {
    isActive = false;
    if (Reflect.get(target, name) !== wrapper) return;
    if (own) Reflect.defineProperty(target, name, own);
    else Reflect.deleteProperty(target, name);
  };
}

/** Looked up at each call, in case another tool wraps it where it is declared. */
function inherited<Self>(target: object, name: PropertyKey): Method<Self> {
  const parent = Object.getPrototypeOf(target) as Record<PropertyKey, Method<Self>>;
  return function (...args) {
    return parent[name]!.apply(this, args);
  };
}

/** The prototype that declares the method, so that sibling classes are watched too. */
export function declaring(object: unknown, name: PropertyKey): object | undefined {
  let prototype = object as object | null | undefined;
  while (prototype && !Object.hasOwn(prototype, name))
    prototype = Object.getPrototypeOf(prototype) as object | null;
  return prototype ?? undefined;
}
