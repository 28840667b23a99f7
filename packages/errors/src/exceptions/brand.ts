import { read, stableKey } from '../../../platform/src/internal.js';

/** The key under which a stand-in for one of our exceptions keeps that exception. It passes for its class too. */
export const STANDS_FOR = Symbol.for(stableKey('stands-for'));

/**
 * Makes `instanceof` hold between the ESM and CommonJS copies of one of our classes.
 * A user's subclass keeps the ordinary check, so two of them stay apart.
 */
export function brand(type: { readonly prototype: object }, name: Parameters<typeof stableKey>[0]): void {
  const mark = Symbol.for(stableKey(name));
  Object.defineProperty(type.prototype, mark, { value: true });
  Object.defineProperty(type, Symbol.hasInstance, {
    value(this: unknown, candidate: unknown): boolean {
      const real = read(candidate, STANDS_FOR) ?? candidate;
      if (this !== type) return Function.prototype[Symbol.hasInstance].call(this, real);
      try {
        return (real as Record<symbol, unknown> | undefined)?.[mark] === true;
      } catch {
        return false;
      }
    },
  });
}
