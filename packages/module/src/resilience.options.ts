import type { FactoryProvider, ModuleMetadata, ValidationPipeOptions } from '@nestjs/common';
import * as z from 'zod/mini';
import type {
  Classifier,
  Numeric,
  PolicyOptions,
  PropagateOptions,
  Store,
  TenantOptions,
} from '../../core/src/index.js';
import { policySchema, Propagation, tenantSchema } from '../../core/src/internal.js';
import type { IdempotencyOptions } from '../../idempotency/src/index.js';
import type { Jobs } from '../../jobs/src/internal.js';
import type { ErrorOptions, RouteLimitOptions, SheddingOptions } from '../../nest/src/index.js';
import { errorShape, routeLimitSchema, sheddingSchema } from '../../nest/src/internal.js';
import {
  boolean,
  classifierList,
  option,
  settingsObject,
  toBoolean,
  wholeNumber,
} from '../../options/src/internal.js';
import { isObject, read } from '../../platform/src/internal.js';
import type { ProtectClientsOptions } from '../../protection/src/index.js';
import { FEATURES } from './features.js';

/** What `ResilienceModule.forRoot()` accepts. Every key is optional. */
export interface ResilienceModuleOptions {
  /** Carries the calls of database, Redis and HTTP clients through a short outage, with no decorator. Default `false`. */
  readonly protectClients?: boolean | ProtectClientsOptions;
  /** Values for whatever a decorator or named policy leaves unsaid. It switches nothing on. */
  readonly defaults?: PolicyOptions;
  /** Settings per dependency, for `@Resilient(name)` and for any decorator's `name`. */
  readonly policies?: Readonly<Record<string, PolicyOptions>>;
  /** Your own rules for what an error is. They run before the built-in ones. */
  readonly classifiers?: readonly Classifier[];
  /** The calls that the app may hold in retry; one name gets at most a quarter. Default 1,000. */
  readonly maxConcurrentRetries?: Numeric;
  /** A limit for every route, counted per route. `@RateLimit(false)` exempts one. Default: none. */
  readonly routeLimit?: RouteLimitOptions;
  /** Turns requests away, lowest `@Priority` first, while the process is overloaded. Default: off. */
  readonly shedding?: SheddingOptions;
  /** Shares limits and circuits across processes: `redisStore()` or `postgresStore()`. Default: this process alone. */
  readonly store?: Store;
  /** The queue for submitted and deferred calls: `bullJobs()`, `postgresJobs()` or `memoryJobs()`. Default: none. */
  readonly jobs?: Jobs;
  /** Runs jobs as the tenant that queued them, and keeps each tenant's keys, tickets and results apart. Default: none. */
  readonly tenant?: TenantOptions;
  /** How `@Idempotent` keeps its records. */
  readonly idempotency?: IdempotencyOptions;
  /** Sends the request id and the deadline to your other services, and heeds theirs. Default: off. */
  readonly propagate?: PropagateOptions;
  /** `false` patches none of Node's modules and no client, so only a method that is declared `idempotent` runs again. Default `true`. */
  readonly watch?: boolean;
  /** Allows `ResilienceService.chaos.inject`. Default `false`. */
  readonly chaos?: boolean;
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

const storeOption = option(
  'use redisStore(client, { prefix }) from nestjs-breakwater/redis, or postgresStore({ connection, prefix }) from nestjs-breakwater/postgres',
  (input) => (typeof read(input, 'take') === 'function' ? (input as Store) : undefined),
);

const featureOptions = Object.assign({}, ...FEATURES.map(({ options }) => options)) as object;

export const moduleSchema = settingsObject({
  defaults: policySchema,
  policies: z.record(z.string(), policySchema, 'use an object with a key per dependency'),
  classifiers: classifierList,
  maxConcurrentRetries: wholeNumber(1),
  routeLimit: routeLimitSchema,
  shedding: sheddingSchema,
  store: storeOption,
  tenant: tenantSchema,
  ...featureOptions,
  propagate: Propagation.schema,
  watch: boolean,
  chaos: boolean,
  validation: option('use true, false or the options of a ValidationPipe', (input) =>
    isObject(input) ? (input as ValidationPipeOptions) : toBoolean(input),
  ),
  errors: settingsObject({ ...errorShape, filter: boolean }),
});

export type ModuleSettings = z.output<typeof moduleSchema>;
