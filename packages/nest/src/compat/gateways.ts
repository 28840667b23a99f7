// Nest marks a gateway with metadata, and reads its enhancers from the class.
import { EXCEPTION_FILTERS_METADATA, INTERCEPTORS_METADATA } from '@nestjs/common/constants.js';
import type { ModulesContainer } from '@nestjs/core';
import { read, sharedKey } from '../../../platform/src/internal.js';
import { registrationsIn } from './providers.js';

const GATEWAY_METADATA = 'websockets:is_gateway';
const OURS = Symbol.for(sharedKey('enhancer'));

/**
 * Gateways never run global filters, nor on Nest 11 global interceptors. This puts one first in each gateway
 * class's own list, where a filter is tried last. It returns the function that takes it off again.
 */
export function enhanceGateways(
  modules: ModulesContainer,
  kind: 'filter' | 'interceptor',
  enhancer: object,
): () => void {
  const metadataKey = kind === 'filter' ? EXCEPTION_FILTERS_METADATA : INTERCEPTORS_METADATA;
  const gateways = registrationsIn(modules, ['providers'])
    .map(({ metatype }) => metatype)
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
