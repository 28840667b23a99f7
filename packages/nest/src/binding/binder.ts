import { Inject, Injectable } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { isObject } from '../../../core/src/classify/thrown-value.js';
import { ConfigurationError } from '../../../core/src/options/configuration-error.js';
import { Runtime } from '../../../core/src/runtime/runtime.js';
import { Binding } from './binding.js';
import { GuardedMethod } from './guarded-method.js';
import { bind, BINDER, type BindingSource } from './instance-binding.js';

/** The parts of Nest's provider record that are read here. */
interface Registration {
  readonly instance: unknown;
  readonly metatype: unknown;
  readonly inject?: unknown;
  readonly isTransient: boolean;
  isDependencyTreeStatic(): boolean;
}

/** Ties the guarded methods of an app's providers to that app's state, and checks them as it starts. */
@Injectable()
export class Binder implements BindingSource {
  readonly [BINDER] = true;
  /** By instance for a singleton, and by prototype for what is made again and again. */
  private readonly bindings = new WeakMap<object, Binding>();

  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
  ) {}

  bindingFor(instance: object): Binding {
    const prototype = Object.getPrototypeOf(instance) as object;
    const known = this.bindings.get(instance) ?? this.bindings.get(prototype);
    if (known) return known;
    const isSingleton = this.registrations().some((registration) => registration.instance === instance);
    return this.bindingOf(isSingleton ? instance : prototype);
  }

  /** Binds what `useFactory` and `useValue` made, and builds every operation so that no fault waits for a call. */
  checkProviders(): void {
    const faults = new Set<string>();
    for (const registration of this.registrations()) {
      const isSingleton = registration.isDependencyTreeStatic() && !registration.isTransient;
      const subject = isSingleton ? registration.instance : prototypeOf(registration);
      const methods = isObject(subject) && typeof subject !== 'function' ? GuardedMethod.allOf(subject) : [];
      if (!isObject(subject) || methods.length === 0) continue;

      const binding = this.bindingOf(subject);
      if (isSingleton) bind(subject, this);
      for (const method of methods) {
        try {
          binding.operationOf(method);
        } catch (error) {
          if (!(error instanceof ConfigurationError)) throw error;
          faults.add(error.message);
        }
      }
    }
    if (faults.size > 0) throw new ConfigurationError([...faults].join('\n'));
  }

  private bindingOf(subject: object): Binding {
    let binding = this.bindings.get(subject);
    if (!binding) this.bindings.set(subject, (binding = new Binding(this.runtime, subject, true)));
    return binding;
  }

  private registrations(): Registration[] {
    return [...this.modules.values()].flatMap(({ providers, controllers, injectables, middlewares }) =>
      [providers, controllers, injectables, middlewares].flatMap((group): Registration[] => [
        ...group.values(),
      ]),
    );
  }
}

/** A factory's class is not known until it runs. */
function prototypeOf({ metatype, inject }: Registration): unknown {
  return typeof metatype === 'function' && !inject ? metatype.prototype : undefined;
}
