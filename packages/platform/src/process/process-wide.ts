/** One value per process, even when the ESM and CommonJS copies are both loaded. */
export function processWide<Value>(name: string, create: () => Value): Value {
  const registry = globalThis as Record<symbol, (() => Value) | undefined>;
  const key = Symbol.for(`nestjs-breakwater.${name}`);
  if (registry[key]) return registry[key]();
  const value = create();
  // Behind a function, because Jest empties the objects that it finds on the global.
  registry[key] = () => value;
  return value;
}
