import { type DynamicModule, Inject, Logger, Module, Optional, type Provider } from '@nestjs/common';
import { APP_INTERCEPTOR, HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import { ConfigurationError } from '../../core/src/index.js';
import { createRuntime, Runtime } from '../../core/src/internal.js';
import { GlobalExceptionFilter, ResilienceInterceptor } from '../../nest/src/index.js';
import {
  Binder,
  BINDER,
  FailureReporter,
  FeatureHost,
  GlobalEnhancers,
  HttpHooks,
  Installer,
  LOG_CONTEXT,
  MODULE_SETTINGS,
  RouteGate,
} from '../../nest/src/internal.js';
import { parseOptions } from '../../options/src/internal.js';
import { startWatchers } from '../../watchers/src/internal.js';
import { FEATURES } from './features.js';
import {
  moduleSchema,
  type ModuleSettings,
  type ResilienceModuleAsyncOptions,
  type ResilienceModuleOptions,
} from './resilience.options.js';
import { ResilienceService } from './resilience.service.js';
import { WorkerModule } from './worker.module.js';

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
      useFactory: () => parseOptions(moduleSchema, options, 'ResilienceModule.forRoot'),
    });
  }

  /** The same, with options that come from other providers. */
  static forRootAsync({ imports, inject, useFactory }: ResilienceModuleAsyncOptions): DynamicModule {
    const settings = async (...dependencies: never[]): Promise<ModuleSettings> =>
      parseOptions(moduleSchema, await useFactory(...dependencies), 'ResilienceModule.forRootAsync');
    return {
      ...moduleWith({ provide: MODULE_SETTINGS, inject, useFactory: settings as () => unknown }),
      imports: [...(imports ?? []), WorkerModule],
    };
  }
}

type HostParts = ConstructorParameters<typeof FeatureHost> extends [unknown, ...infer Parts] ? Parts : never;

function moduleWith(settingsProvider: Provider): DynamicModule {
  const featureProviders = FEATURES.flatMap(({ providers = [] }) => providers);
  return {
    module: ResilienceModule,
    global: true,
    imports: [WorkerModule],
    providers: [
      settingsProvider,
      {
        provide: Runtime,
        inject: [MODULE_SETTINGS],
        useFactory: (settings: ModuleSettings) =>
          createRuntime(new Logger(LOG_CONTEXT), settings, startWatchers),
      },
      {
        provide: FailureReporter,
        inject: [MODULE_SETTINGS, Runtime],
        useFactory: ({ errors }: ModuleSettings, runtime: Runtime) => new FailureReporter(errors, runtime),
      },
      GlobalEnhancers,
      Binder,
      { provide: BINDER, useExisting: Binder },
      GlobalExceptionFilter,
      HttpHooks,
      Installer,
      {
        provide: RouteGate,
        inject: [Runtime, MODULE_SETTINGS, ModulesContainer, HttpAdapterHost],
        useFactory: (...parts: ConstructorParameters<typeof RouteGate>) => new RouteGate(...parts),
      },
      {
        provide: FeatureHost,
        inject: [
          MODULE_SETTINGS,
          Runtime,
          FailureReporter,
          Binder,
          RouteGate,
          GlobalEnhancers,
          ModulesContainer,
        ],
        useFactory: (...parts: HostParts) => new FeatureHost(FEATURES, ...parts),
      },
      ...featureProviders.map((provider) => ({ ...provider, inject: [FeatureHost] })),
      ResilienceService,
      { provide: APP_INTERCEPTOR, useClass: ResilienceInterceptor },
    ],
    exports: [
      BINDER,
      Binder,
      FailureReporter,
      FeatureHost,
      ResilienceService,
      Runtime,
      ...featureProviders.map(({ provide }) => provide),
    ],
  };
}
