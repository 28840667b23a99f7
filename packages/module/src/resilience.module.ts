import {
  type DynamicModule,
  Inject,
  type InjectionToken,
  Logger,
  Module,
  Optional,
  type Provider,
  type Type,
} from '@nestjs/common';
import { APP_INTERCEPTOR, HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import { Auditor } from '../../audit/src/internal.js';
import { Consumers } from '../../consumers/src/internal.js';
import { ConfigurationError } from '../../core/src/index.js';
import { createRuntime, Runtime } from '../../core/src/internal.js';
import { FleetChannel } from '../../fleet/src/index.js';
import { StoreChannel } from '../../fleet/src/internal.js';
import { IdempotencyRecords } from '../../idempotency/src/index.js';
import { IdempotentHandlers, Records } from '../../idempotency/src/internal.js';
import { JobsLifecycle } from '../../jobs/src/internal.js';
import { DeadLetters, GlobalExceptionFilter } from '../../nest/src/index.js';
import {
  Binder,
  BINDER,
  FailureReporter,
  GlobalEnhancers,
  LOG_CONTEXT,
  Propagator,
  RouteGate,
} from '../../nest/src/internal.js';
import { appSnapshot } from './app-snapshot.js';
import { HttpHooks } from './http-hooks.js';
import { Installer } from './installer.js';
import { ResilienceInterceptor } from './resilience.interceptor.js';
import {
  MODULE_SETTINGS,
  moduleSettings,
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
      useFactory: () => moduleSettings(options, 'ResilienceModule.forRoot'),
    });
  }

  /** The same, with options that come from other providers. */
  static forRootAsync({ imports, inject, useFactory }: ResilienceModuleAsyncOptions): DynamicModule {
    const settings = async (...dependencies: never[]): Promise<ModuleSettings> =>
      moduleSettings(await useFactory(...dependencies), 'ResilienceModule.forRootAsync');
    return {
      ...moduleWith({ provide: MODULE_SETTINGS, inject, useFactory: settings as () => unknown }),
      imports: [...(imports ?? []), WorkerModule],
    };
  }
}

function moduleWith(settingsProvider: Provider): DynamicModule {
  return {
    module: ResilienceModule,
    global: true,
    imports: [WorkerModule],
    providers: [
      settingsProvider,
      {
        provide: Runtime,
        inject: [MODULE_SETTINGS],
        useFactory: (settings: ModuleSettings) => createRuntime(new Logger(LOG_CONTEXT), settings),
      },
      {
        provide: FailureReporter,
        inject: [MODULE_SETTINGS, Runtime],
        useFactory: ({ errors }: ModuleSettings, runtime: Runtime) => new FailureReporter(errors, runtime),
      },
      construct(Auditor, [
        Runtime,
        Binder,
        RouteGate,
        FailureReporter,
        GlobalEnhancers,
        ModulesContainer,
        Consumers,
      ]),
      GlobalEnhancers,
      Binder,
      { provide: BINDER, useExisting: Binder },
      GlobalExceptionFilter,
      HttpHooks,
      Installer,
      {
        provide: JobsLifecycle,
        inject: [MODULE_SETTINGS, Runtime, FailureReporter, Binder],
        useFactory: ({ jobs }: ModuleSettings, runtime: Runtime, reporter: FailureReporter, binder: Binder) =>
          new JobsLifecycle(jobs?.attach({ runtime, reporter }), binder),
      },
      {
        provide: DeadLetters,
        inject: [JobsLifecycle],
        useFactory: (host: JobsLifecycle) => host.deadLetters,
      },
      construct(RouteGate, [Runtime, MODULE_SETTINGS, ModulesContainer, HttpAdapterHost]),
      {
        provide: IdempotencyRecords,
        inject: [Runtime, MODULE_SETTINGS],
        useFactory: (runtime: Runtime, { idempotency, store }: ModuleSettings) =>
          new Records(runtime, idempotency, store),
      },
      construct(IdempotentHandlers, [Runtime, IdempotencyRecords, FailureReporter, Binder, ModulesContainer]),
      construct(Consumers, [Runtime, FailureReporter, Binder, ModulesContainer]),
      {
        provide: FleetChannel,
        inject: [Runtime, MODULE_SETTINGS, JobsLifecycle, Consumers],
        useFactory: (
          runtime: Runtime,
          { store }: ModuleSettings,
          jobs: JobsLifecycle,
          consumers: Consumers,
        ) => new StoreChannel(runtime, store, () => appSnapshot(runtime, jobs, consumers)),
      },
      Propagator,
      ResilienceService,
      { provide: APP_INTERCEPTOR, useClass: ResilienceInterceptor },
    ],
    exports: [
      BINDER,
      Binder,
      Consumers,
      DeadLetters,
      FailureReporter,
      FleetChannel,
      IdempotencyRecords,
      IdempotentHandlers,
      JobsLifecycle,
      ResilienceService,
      Runtime,
    ],
  };
}

/** For a class that knows nothing of this module's tokens. */
function construct(type: Type, inject: InjectionToken[]): Provider {
  return {
    provide: type,
    inject,
    useFactory: (...dependencies: unknown[]): unknown => new type(...dependencies),
  };
}
