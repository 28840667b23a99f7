import { Inject, Injectable, type OnApplicationShutdown, type OnModuleDestroy } from '@nestjs/common';
import { ApplicationConfig, ModulesContainer } from '@nestjs/core';
import { ConfigurationError } from '../../core/src/options/configuration-error.js';
import { Runtime } from '../../core/src/runtime/runtime.js';
import { GlobalExceptionFilter } from './errors/global-exception.filter.js';
import { MODULE_SETTINGS, type ModuleSettings } from './resilience.options.js';
import { createValidationPipe } from './validation/validation.pipe.js';

/** Adds the filter and the pipe to the app, and ends every wait when the app closes. */
@Injectable()
export class Installer implements OnModuleDestroy, OnApplicationShutdown {
  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(MODULE_SETTINGS) { errors, validation }: ModuleSettings,
    @Inject(GlobalExceptionFilter) filter: GlobalExceptionFilter,
    @Inject(ApplicationConfig) config: ApplicationConfig,
    @Inject(ModulesContainer) modules: ModulesContainer,
  ) {
    if ([...modules.values()].filter(({ providers }) => providers.has(Installer)).length > 1) {
      throw new ConfigurationError(
        'ResilienceModule.forRoot() is imported more than once; it is global, so keep the one in the root module.',
      );
    }
    // Nest tries the last filter first. As an APP_FILTER, ours would outrank the app's own.
    if (errors?.filter !== false) config.addGlobalFilter(filter);
    if (validation) config.addGlobalPipe(createValidationPipe(validation === true ? {} : validation));
  }

  onModuleDestroy(): void {
    this.runtime.closing.raise();
  }

  onApplicationShutdown(): void {
    this.runtime.dispose();
  }
}
