import { read, stableKey } from '../../../platform/src/internal.js';

type Class = { readonly prototype: object };
type BrandName = Parameters<typeof stableKey>[0];

/** The key under which a stand-in for one of our exceptions keeps that exception. It passes for its class too. */
export const STANDS_FOR = Symbol.for(stableKey('stands-for'));

/**
 * Makes `instanceof` hold between the ESM and CommonJS copies of each of these classes.
 * A user's subclass keeps the ordinary check, so two of them stay apart.
 */
export function brand<Name extends BrandName>(classes: Readonly<Record<Name, Class>>): void {
  for (const [name, type] of Object.entries<Class>(classes))
    brandClass(type, Symbol.for(stableKey(name as Name)));
}

function brandClass(type: Class, mark: symbol): void {
  Object.defineProperty(type.prototype, mark, { value: true });
  Object.defineProperty(type, Symbol.hasInstance, {
    value(this: unknown, candidate: unknown): boolean {
      const real = read(candidate, STANDS_FOR) ?? candidate;
      if (this !== type) return Function.prototype[Symbol.hasInstance].call(this, real);
      return read(real, mark) === true;
    },
  });
}
