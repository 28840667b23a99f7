// The options of `GraphQLModule`, which it reads only when it builds the schema.
import type { ModulesContainer } from '@nestjs/core';
import { providersOf } from './providers.js';

/** `@ResolveField` methods skip filters unless the GraphQL module is told otherwise, and would show every message. */
export function filterFieldResolvers(modules: ModulesContainer): void {
  for (const { instance } of providersOf(modules, 'GqlModuleOptions')) {
    const options = instance as { fieldResolverEnhancers?: string[] } | undefined;
    if (options)
      options.fieldResolverEnhancers = [...new Set([...(options.fieldResolverEnhancers ?? []), 'filters'])];
  }
}
