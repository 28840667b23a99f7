// The options of `GraphQLModule`, which it reads only when it builds the schema.
import type { ModulesContainer } from '@nestjs/core';
import { providersOf } from './providers.js';

interface GraphqlOptions<Schema> {
  fieldResolverEnhancers?: string[];
  transformSchema?: (schema: Schema) => Schema | Promise<Schema>;
  readonly gateway?: unknown;
  readonly driver?: { readonly name: string };
}

const optionsIn = <Schema>(modules: ModulesContainer): GraphqlOptions<Schema>[] =>
  providersOf(modules, 'GqlModuleOptions').flatMap(({ instance }) => instance ?? []);

/** `@ResolveField` methods skip filters unless the GraphQL module is told otherwise, and would show every message. */
export function filterFieldResolvers(modules: ModulesContainer): void {
  for (const options of optionsIn(modules))
    options.fieldResolverEnhancers = [...new Set([...(options.fieldResolverEnhancers ?? []), 'filters'])];
}

/** Shows each schema once the app's own `transformSchema` has had it. A gateway's has no resolvers of the app's. */
export function onSchema<Schema>(modules: ModulesContainer, listener: (schema: Schema) => void): void {
  for (const options of optionsIn<Schema>(modules)) {
    if (options.gateway || options.driver?.name.includes('Gateway')) continue;
    const { transformSchema } = options;
    options.transformSchema = async (plain) => {
      const schema = (await transformSchema?.(plain)) ?? plain;
      listener(schema);
      return schema;
    };
  }
}
