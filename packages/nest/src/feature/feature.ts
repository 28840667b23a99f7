import type { InjectionToken } from '@nestjs/common';
import type { ModulesContainer } from '@nestjs/core';
import type * as z from 'zod/mini';
import type { ResilienceSnapshot } from '../../../core/src/index.js';
import type { Runtime } from '../../../core/src/internal.js';
import type { RouteGate } from '../admission/route-gate.js';
import type { Binder } from '../binding/binder.js';
import type { GlobalEnhancers } from '../compat/global-enhancers.js';
import type { FailureReporter } from '../envelope/failure-reporter.js';
import type { HttpExchange } from '../request/http-exchange.js';

/** A part of the library that plugs into `ResilienceModule`, such as idempotency. `Settings` are the options that it reads. */
export interface Feature<Service extends object = never, Settings = object> {
  /** The schemas of the keys that it adds to the module's options. */
  readonly options?: z.core.$ZodShape;
  /** What the app can inject. Nest makes these as it builds the app, and calls their lifecycle hooks. */
  readonly providers?: readonly {
    readonly provide: InjectionToken;
    useFactory(app: FeatureContext<Settings>): unknown;
  }[];
  /** Runs as the app is built. */
  setUp?(app: FeatureContext<Settings>): void;
  /** Makes the feature's service at the first `app.get(feature)`, which may never come. */
  create?(app: FeatureContext<Settings>): Service & FeatureHooks;
}

/** What a feature's service can take part in, in order. A service that is made late misses the earlier hooks. */
export interface FeatureHooks {
  onModuleInit?(): void | Promise<void>;
  onApplicationBootstrap?(): void | Promise<void>;
  /** Runs once every provider of the app has started. */
  startWorking?(): void | Promise<void>;
  /** Gets each HTTP request before any middleware, when its route is not yet known. */
  onRequest?(exchange: HttpExchange): void;
  /** The feature's part of the app's snapshot. */
  snapshot?(): Partial<ResilienceSnapshot>;
  /** Finishes the work in progress, before any provider of the app is destroyed. */
  drain?(): void | Promise<void>;
  onApplicationShutdown?(): void | Promise<void>;
}

/** What a feature may use of one app. */
export interface FeatureContext<Settings = object> {
  readonly settings: Settings;
  readonly runtime: Runtime;
  readonly reporter: FailureReporter;
  readonly binder: Binder;
  readonly gate: RouteGate;
  readonly enhancers: GlobalEnhancers;
  readonly modules: ModulesContainer;
  /** The app's one service of this feature, which is made on first use. */
  get<Service extends object>(feature: Feature<Service>): Service;
  /** The service, if something has needed it. */
  find<Service extends object>(feature: Feature<Service>): Service | undefined;
  /** The state of the policies and of all features. */
  snapshot(): ResilienceSnapshot;
}
