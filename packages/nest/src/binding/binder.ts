import { Inject, Injectable } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import type { Operation } from '../../../core/src/call/operation.js';
import { ConfigurationError } from '../../../core/src/options/configuration-error.js';
import { Runtime } from '../../../core/src/runtime/runtime.js';
import { Binding } from './binding.js';
import { GuardedMethod } from './guarded-method.js';
import { pinIdentity } from './identity.js';
import { bind, BINDER, type BindingSource } from './instance-binding.js';

/** The parts of Nest's provider record that are read here. */
interface Registration {
  readonly instance: unknown;
  readonly metatype: unknown;
  readonly inject?: unknown;
  readonly isTransient: boolean;
  isDependencyTreeStatic(): boolean;
}

export interface ProvidedMethod {
  /** The instance, or the prototype of a scoped provider. */
  readonly subject: object;
  readonly isSingleton: boolean;
  readonly method: GuardedMethod;
  readonly operation: Operation;
}

/** Ties the guarded methods of an app's providers to that app's state, and checks them as it starts. */
@Injectable()
export class Binder implements BindingSource {
  readonly [BINDER] = true;
  /** By instance for a singleton, and by prototype for what is made again and again. */
  private readonly bindings = new WeakMap<object, Binding>();

  private isStarted = false;
  private provided: ProvidedMethod[] | undefined;

  constructor(
    @Inject(Runtime) private readonly runtime: Runtime,
    @Inject(ModulesContainer) private readonly modules: ModulesContainer,
  ) {}

  onModuleInit(): void {
    this.isStarted = true;
  }

  bindingFor(instance: object): Binding {
    const prototype = Object.getPrototypeOf(instance) as object;
    const known = this.bindings.get(instance) ?? this.bindings.get(prototype);
    if (known) return known;
    const isSingleton = this.registrations().some((registration) => registration.instance === instance);
    return this.bindingOf(isSingleton ? instance : prototype);
  }

  /**
   * Every guarded method of the app. The first call binds what `useFactory` and `useValue` made, and builds
   * each operation, so that no fault waits for a call.
   */
  providedMethods(): readonly ProvidedMethod[] {
    if (this.provided) return this.provided;
    const provided: ProvidedMethod[] = [];
    const faults = new Set<string>();
    for (const [subject, isSingleton] of this.subjects()) {
      const binding = this.bindingOf(subject);
      if (isSingleton) bind(subject, this);
      for (const method of GuardedMethod.allOf(subject)) {
        try {
          provided.push({ subject, isSingleton, method, operation: binding.operationOf(method) });
        } catch (error) {
          if (!(error instanceof ConfigurationError)) throw error;
          faults.add(error.message);
        }
      }
    }
    if (faults.size > 0) throw new ConfigurationError([...faults].join('\n'));
    // Asked from a constructor, some providers do not exist yet, so only a started app's list is final.
    if (this.isStarted) this.provided = provided;
    return provided;
  }

  /** Each singleton with a guarded method, and the prototype of each such scoped class, with which it is. */
  private subjects(): Map<object, boolean> {
    const subjects = new Map<object, boolean>();
    for (const registration of this.registrations()) {
      // Before the start, a class's instance may still be Nest's placeholder, and its scope not yet known.
      const isReady =
        this.isStarted || !prototypeOf(registration) || this.bindings.has(registration.instance as object);
      if (!isReady) continue;
      const isSingleton =
        !this.isStarted || (registration.isDependencyTreeStatic() && !registration.isTransient);
      const subject = isSingleton ? registration.instance : prototypeOf(registration);
      if (typeof subject !== 'object' || !subject || GuardedMethod.allOf(subject).length === 0) continue;
      subjects.set(isSingleton ? pinIdentity(subject) : subject, isSingleton);
    }
    return subjects;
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
