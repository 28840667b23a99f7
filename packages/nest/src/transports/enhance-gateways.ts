import type { ModulesContainer } from '@nestjs/core';
import { read } from '../../../core/src/classify/thrown-value.js';

const GATEWAY_METADATA = 'websockets:is_gateway';
const OURS = Symbol.for('nestjs-breakwater.enhancer');

/**
 * Gateways never run global filters, nor on Nest 11 global interceptors. This puts one first in each gateway
 * class's own list, where a filter is tried last. It returns the function that takes it off again.
 */
export function enhanceGateways(
  modules: ModulesContainer,
  metadataKey: string,
  enhancer: object,
): () => void {
  const gateways = [...modules.values()]
    .flatMap(({ providers }) => [...providers.values()].map(({ metatype }) => metatype))
    .filter((type) => typeof type === 'function')
    .filter((type) => Reflect.getMetadata(GATEWAY_METADATA, type));
  const update = (change: (enhancers: unknown[]) => unknown[]): void => {
    for (const gateway of gateways) {
      const enhancers = (Reflect.getMetadata(metadataKey, gateway) as unknown[] | undefined) ?? [];
      Reflect.defineMetadata(metadataKey, change(enhancers), gateway);
    }
  };

  // Nest reads the list as an app starts, so an earlier app in this process has no more use for its entry.
  Object.defineProperty(enhancer, OURS, { value: true });
  update((enhancers) => [enhancer, ...enhancers.filter((each) => !read(each, OURS))]);
  return () => update((enhancers) => enhancers.filter((each) => each !== enhancer));
}
