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

/** Shows each schema once the app's own `transformSchema` has had it. A gateway's has no resolvers of the app's. */
export function onSchema<Schema>(modules: ModulesContainer, listener: (schema: Schema) => void): void {
  for (const { instance } of providersOf(modules, 'GqlModuleOptions')) {
    const options = instance as
      | {
          transformSchema?: (schema: Schema) => Schema | Promise<Schema>;
          gateway?: unknown;
          driver?: { name: string };
        }
      | undefined;
    if (!options || options.gateway || options.driver?.name.includes('Gateway')) continue;
    const { transformSchema } = options;
    options.transformSchema = async (plain) => {
      const schema = (await transformSchema?.(plain)) ?? plain;
      listener(schema);
      return schema;
    };
  }
}
