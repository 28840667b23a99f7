const brandOf = (name: string): symbol => Symbol.for(`nestjs-breakwater.${name}`);

/**
 * Makes `instanceof` hold between the ESM and CommonJS copies of one of our classes.
 * A user's subclass keeps the ordinary check, so two of them stay apart.
 */
export function brand(type: { readonly prototype: object }, name: string): void {
  const mark = brandOf(name);
  Object.defineProperty(type.prototype, mark, { value: true });
  Object.defineProperty(type, Symbol.hasInstance, {
    value(this: unknown, candidate: unknown): boolean {
      if (this !== type) return Function.prototype[Symbol.hasInstance].call(this, candidate);
      try {
        return (candidate as Record<symbol, unknown> | undefined)?.[mark] === true;
      } catch {
        return false;
      }
    },
  });
}
