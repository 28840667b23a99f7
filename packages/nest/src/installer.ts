import {
  Inject,
  Injectable,
  type OnApplicationShutdown,
  type OnModuleDestroy,
  type OnModuleInit,
} from '@nestjs/common';
import { EXCEPTION_FILTERS_METADATA, INTERCEPTORS_METADATA } from '@nestjs/common/constants.js';
import { ApplicationConfig, ModulesContainer } from '@nestjs/core';
import { ConfigurationError } from '../../core/src/options/configuration-error.js';
import { Runtime } from '../../core/src/runtime/runtime.js';
import { GlobalExceptionFilter } from './errors/global-exception.filter.js';
import { ResilienceInterceptor } from './resilience.interceptor.js';
import { MODULE_SETTINGS, type ModuleSettings } from './resilience.options.js';
import { RouteGate } from './routes/route-gate.js';
import { enhanceGateways } from './transports/enhance-gateways.js';
import { filterFieldResolvers } from './transports/graphql.js';
import { createValidationPipe } from './validation/validation.pipe.js';

/** Adds the filter, the guard and the pipe to the app, and ends every wait when the app closes. */
@Injectable()
export class Installer implements OnModuleInit, OnModuleDestroy, OnApplicationShutdown {
  private readonly hasFilter: boolean;
  private readonly removals: (() => void)[];

  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(MODULE_SETTINGS) { errors, validation }: ModuleSettings,
    @Inject(GlobalExceptionFilter) filter: GlobalExceptionFilter,
    @Inject(RouteGate) private readonly gate: RouteGate,
    @Inject(ApplicationConfig) config: ApplicationConfig,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
  ) {
    if ([...modules.values()].filter(({ providers }) => providers.has(Installer)).length > 1) {
      throw new ConfigurationError(
        'ResilienceModule.forRoot() is imported more than once; it is global, so keep the one in the root module.',
      );
    }

    this.removals = [enhanceGateways(modules, INTERCEPTORS_METADATA, new ResilienceInterceptor())];
    this.hasFilter = errors?.filter !== false;
    if (this.hasFilter) {
      // Nest tries the last filter first. As an APP_FILTER, ours would outrank the app's own.
      config.addGlobalFilter(filter);
      this.removals.push(enhanceGateways(modules, EXCEPTION_FILTERS_METADATA, filter));
    }
    // Added now, it comes before every guard of the app's.
    if (gate.isNeeded) config.addGlobalGuard(gate);
    if (validation) config.addGlobalPipe(createValidationPipe(validation === true ? {} : validation));
  }

  // A global module starts first, so this comes before the schema is built.
  onModuleInit(): void {
    if (this.hasFilter) filterFieldResolvers(this.modules);
    this.gate.shedder?.loopDelay.start();
  }

  onModuleDestroy(): void {
    this.runtime.closing.raise();
    this.runtime.chaos.endAll();
  }

  onApplicationShutdown(): void {
    this.runtime.dispose();
    this.gate.shedder?.loopDelay.stop();
    for (const remove of this.removals) remove();
  }
}
