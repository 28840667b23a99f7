import type { FactoryProvider, ModuleMetadata, ValidationPipeOptions } from '@nestjs/common';
import { z } from 'zod';
import { isObject } from '../../core/src/classify/thrown-value.js';
import { parseOptions, settingsObject } from '../../core/src/options/parse-options.js';
import { boolean, option, toBoolean } from '../../core/src/options/values.js';
import { type PolicyOptions, policySchema } from '../../core/src/policy/policy.options.js';
import { type ErrorOptions, errorShape } from './errors/error.options.js';

/** What `ResilienceModule.forRoot()` accepts. Every key is optional. */
export interface ResilienceModuleOptions {
  /** Values for whatever a decorator or named policy leaves unsaid. It switches nothing on. */
  readonly defaults?: PolicyOptions;
  /** Settings per dependency, for `@Resilient(name)` and for any decorator's `name`. */
  readonly policies?: Readonly<Record<string, PolicyOptions>>;
  /** Installs a global `ValidationPipe` that reports full field paths. Default `false`. */
  readonly validation?: boolean | ValidationPipeOptions;
  /** How failures are answered and reported. */
  readonly errors?: ErrorOptions & {
    /** `false` leaves exceptions to Nest and to your own filters. Default `true`. */
    readonly filter?: boolean;
  };
}

/** What `ResilienceModule.forRootAsync()` accepts. */
export interface ResilienceModuleAsyncOptions {
  readonly imports?: ModuleMetadata['imports'];
  readonly inject?: FactoryProvider['inject'];
  readonly useFactory: (
    ...dependencies: never[]
  ) => ResilienceModuleOptions | Promise<ResilienceModuleOptions>;
}

export const MODULE_SETTINGS = Symbol('ResilienceModule settings');

const moduleSchema = settingsObject({
  defaults: policySchema,
  policies: z.record(z.string(), policySchema, 'use an object with a key per dependency'),
  validation: option('use true, false or the options of a ValidationPipe', (input) =>
    isObject(input) ? (input as ValidationPipeOptions) : toBoolean(input),
  ),
  errors: settingsObject({ ...errorShape, filter: boolean }),
});

export type ModuleSettings = z.output<typeof moduleSchema>;

export function moduleSettings(options: unknown, place: string): ModuleSettings {
  return parseOptions(moduleSchema, options, place);
}
