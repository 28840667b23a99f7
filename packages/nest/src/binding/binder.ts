import { Inject, Injectable } from '@nestjs/common';
import { ModulesContainer } from '@nestjs/core';
import { ConfigurationError, currentRequestId } from '../../../core/src/index.js';
import { type Operation, Runtime } from '../../../core/src/internal.js';
import { classOf, registrationsIn } from '../compat/providers.js';
import { Binding } from './binding.js';
import { isOverridden } from './class-coverage.js';
import type { GuardedMethod } from './guarded-method.js';
import { pinIdentity } from './identity.js';
import { bind, BINDER, type BindingSource } from './instance-binding.js';
import { guardedMethodsOf } from './method-registry.js';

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

  /** By prototype, for the classes that are made again and again. */
  private readonly lifetimes = new WeakMap<object, Lifetime>();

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
    const known = this.bindings.get(instance);
    if (known) return known;
    const isSingleton =
      !this.bindings.has(prototype) &&
      registrationsIn(this.modules).some((each) => each.instance === instance);
    if (isSingleton) return this.bindingOf(instance);

    // An instance that lives for one request would never see its own earlier results.
    const lifetime = this.lifetimeOf(prototype);
    const isPerRequest =
      lifetime === 'request' || (lifetime === 'unknown' && currentRequestId() !== undefined);
    return this.bindingOf(prototype).ownedBy({ instance, keeper: isPerRequest ? prototype : instance });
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
      for (const method of guardedMethodsOf(subject)) {
        if (method.declarations.length === 0 && (!binding.covers(method) || isOverridden(method, subject)))
          continue;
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
    for (const registration of registrationsIn(this.modules)) {
      // Before the start, a class's instance may still be Nest's placeholder, and its scope not yet known.
      const isReady =
        this.isStarted || !classOf(registration) || this.bindings.has(registration.instance as object);
      if (!isReady) continue;
      const isSingleton =
        !this.isStarted || (registration.isDependencyTreeStatic() && !registration.isTransient);
      const subject: unknown = isSingleton ? registration.instance : classOf(registration)?.prototype;
      if (typeof subject !== 'object' || !subject || guardedMethodsOf(subject).length === 0) continue;
      subjects.set(isSingleton ? pinIdentity(subject) : subject, isSingleton);
    }
    return subjects;
  }

  private bindingOf(subject: object): Binding {
    let binding = this.bindings.get(subject);
    if (!binding) this.bindings.set(subject, (binding = new Binding(this.runtime, subject, true)));
    return binding;
  }

  private lifetimeOf(prototype: object): Lifetime {
    if (!this.isStarted) return 'transient';
    if (!this.lifetimes.has(prototype)) {
      const own = registrationsIn(this.modules).filter((each) => classOf(each)?.prototype === prototype);
      const isScoped = own.some((each) => !each.isDependencyTreeStatic());
      this.lifetimes.set(
        prototype,
        own.some((each) => each.isTransient) ? 'transient' : isScoped ? 'request' : 'unknown',
      );
    }
    return this.lifetimes.get(prototype)!;
  }
}

/** An instance that a factory made has an `'unknown'` lifetime. */
type Lifetime = 'request' | 'transient' | 'unknown';
