import { type DynamicModule, Inject, Logger, Module, Optional, type Provider } from '@nestjs/common';
import { APP_INTERCEPTOR } from '@nestjs/core';
import { DeadLetters } from '../../core/src/jobs/dead-letters.js';
import { ConfigurationError } from '../../core/src/options/configuration-error.js';
import { Runtime } from '../../core/src/runtime/runtime.js';
import { Auditor } from './audit/auditor.js';
import { Binder } from './binding/binder.js';
import { BINDER } from './binding/instance-binding.js';
import { FailureReporter } from './errors/failure-reporter.js';
import { GlobalExceptionFilter } from './errors/global-exception.filter.js';
import { HttpHooks } from './http/http-hooks.js';
import { Installer } from './installer.js';
import { deadLettersOf, JobsHost } from './jobs-host.js';
import { LOG_CONTEXT } from './log-context.js';
import { ResilienceInterceptor } from './resilience.interceptor.js';
import {
  MODULE_SETTINGS,
  type ModuleSettings,
  moduleSettings,
  type ResilienceModuleAsyncOptions,
  type ResilienceModuleOptions,
} from './resilience.options.js';
import { ResilienceService } from './resilience.service.js';

import { RouteGate } from './routes/route-gate.js';

/** Import it once, in the root module. It is global. */
@Module({})
export class ResilienceModule {
  constructor(@Optional() @Inject(ResilienceService) service?: ResilienceService) {
    if (service) return;
    throw new ConfigurationError(
      'ResilienceModule is imported bare; import ResilienceModule.forRoot() instead.',
    );
  }

  /** Switches on the decorators' shared state, the request id and the error envelope. */
  static forRoot(options: ResilienceModuleOptions = {}): DynamicModule {
    return moduleWith({
      provide: MODULE_SETTINGS,
      useFactory: () => moduleSettings(options, 'ResilienceModule.forRoot'),
    });
  }

  /** The same, with options that come from other providers. */
  static forRootAsync({ imports, inject, useFactory }: ResilienceModuleAsyncOptions): DynamicModule {
    const settings = async (...dependencies: never[]): Promise<ModuleSettings> =>
      moduleSettings(await useFactory(...dependencies), 'ResilienceModule.forRootAsync');
    return {
      ...moduleWith({ provide: MODULE_SETTINGS, inject, useFactory: settings as () => unknown }),
      imports,
    };
  }
}

function moduleWith(settingsProvider: Provider): DynamicModule {
  return {
    module: ResilienceModule,
    global: true,
    providers: [
      settingsProvider,
      {
        provide: Runtime,
        inject: [MODULE_SETTINGS],
        useFactory: (settings: ModuleSettings) => new Runtime(new Logger(LOG_CONTEXT), settings),
      },
      {
        provide: FailureReporter,
        inject: [MODULE_SETTINGS, Runtime],
        useFactory: ({ errors }: ModuleSettings, runtime: Runtime) => new FailureReporter(errors, runtime),
      },
      Auditor,
      Binder,
      { provide: BINDER, useExisting: Binder },
      GlobalExceptionFilter,
      HttpHooks,
      Installer,
      JobsHost,
      { provide: DeadLetters, inject: [Runtime], useFactory: deadLettersOf },
      RouteGate,
      ResilienceService,
      { provide: APP_INTERCEPTOR, useClass: ResilienceInterceptor },
    ],
    exports: [BINDER, Binder, DeadLetters, FailureReporter, ResilienceService, Runtime],
  };
}
