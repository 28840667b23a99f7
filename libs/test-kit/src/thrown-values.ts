import fc from 'fast-check';

// prettier-ignore
const KEYS = ['cause', 'errors', 'code', 'message', 'name', 'stack', 'response', 'status', 'statusCode', 'headers',
  'config', 'meta', 'getStatus', 'getResponse', 'getError', 'severity', 'sqlState', 'details', 'expose', 'constructor',
  'retryAfterMs', 'publicMessage', 'toJSON', 'toString'];

function explode(): never {
  throw new Error('trap');
}

/** An object in which every property, prototype and result is another such object. */
function endless(leaves: object, onRead: () => void): object {
  return new Proxy(() => undefined, {
    get(_target, key) {
      onRead();
      if (key === 'then') return undefined;
      return key === 'length'
        ? 2 ** 32
        : Object.hasOwn(leaves, key)
          ? (Reflect.get(leaves, key) as unknown)
          : endless(leaves, onRead);
    },
    getPrototypeOf() {
      onRead();
      return endless(leaves, onRead);
    },
    apply: () => endless(leaves, onRead),
  });
}

/**
 * Recipes for awkward things to throw: cycles, proxies, throwing getters, and values of the wrong type on
 * each of `bases`. `onRead` counts what is read of a proxy.
 */
export function thrownValues(
  bases: readonly (() => object)[],
  onRead: () => void = () => undefined,
): fc.Arbitrary<() => unknown> {
  const anything = fc.anything({
    withBigInt: true,
    withMap: true,
    withNullPrototype: true,
    withTypedArray: true,
  });
  const telling = fc.constantFrom<unknown>(
    'ECONNRESET',
    'ERR_CANCELED',
    '40001',
    'a\r\nb',
    404,
    503,
    true,
    explode,
    () => 404,
    Symbol('x'),
    'x'.repeat(1e6),
  );
  const revoked = Proxy.revocable({}, {});
  revoked.revoke();
  // Kept out of fast-check's hands, since it inspects what it generates.
  const leaves = [
    revoked.proxy,
    null,
    undefined,
    ...fc.sample(fc.oneof(anything, telling), { seed: 4, numRuns: 60 }),
  ];

  const leaf = fc.nat(leaves.length - 1);
  const property = fc.tuple(
    fc.constantFrom(...KEYS),
    fc.constantFrom('value', 'value', 'getter', 'cycle', 'cycles', 'endless'),
    leaf,
  );
  const shape = fc.constantFrom('object', 'object', 'proxy', 'leaf');
  return fc
    .tuple(shape, fc.constantFrom(...bases), fc.array(property, { maxLength: 6 }), leaf)
    .map(([form, base, properties, bare]) => () => {
      const plain = Object.fromEntries(properties.map(([key, , index]) => [key, leaves[index]]));
      if (form !== 'object') return form === 'proxy' ? endless(plain, onRead) : leaves[bare];

      const target = base();
      // Reading it has V8 format it now, while the name and message can still be read.
      Reflect.get(target, 'stack');
      for (const [key, how, index] of properties) {
        const values = {
          value: leaves[index],
          cycle: target,
          cycles: Array.from({ length: 1_000 }, () => target),
          endless: endless(plain, onRead),
        };
        const descriptor = how === 'getter' ? { get: explode } : { value: values[how] };
        Object.defineProperty(target, key, { ...descriptor, configurable: true, enumerable: true });
      }
      return target;
    });
}
