// Which methods the decorators on a class cover.
import 'reflect-metadata';
import { readText, sharedKey } from '../../../platform/src/internal.js';
import type { Declaration } from './declaration.js';
import type { GuardedMethod } from './guarded-method.js';
import { isStreamMethod } from './invoker.js';
import { guardedMethodsOf } from './method-registry.js';

const CLASS_DECLARATIONS = Symbol.for(sharedKey('class-declarations'));

export const SHUTDOWN_HOOKS = ['onModuleDestroy', 'beforeApplicationShutdown', 'onApplicationShutdown'];

/** Those of providers and modules, and those of gateways. */
const LIFECYCLE_HOOKS = [
  'onModuleInit',
  'onApplicationBootstrap',
  ...SHUTDOWN_HOOKS,
  'afterInit',
  'handleConnection',
  'handleDisconnect',
];

/** What the decorators on a provider's class, and on the classes that it extends, say together. */
export class ClassCoverage {
  /** Of each decorator, the use on the nearest class. */
  readonly declarations: Declaration[] = [];
  readonly methods: ReadonlySet<GuardedMethod>;

  constructor(subject: object) {
    const decorated = prototypeChainOf(subject).filter((each) => declaredOnClass(each).length > 0);
    for (const prototype of decorated) {
      const nearer = this.declarations.map(({ decorator }) => decorator);
      this.declarations.push(
        ...declaredOnClass(prototype).filter(({ decorator }) => !nearer.includes(decorator)),
      );
    }
    const candidates = decorated[0] ? guardedMethodsOf(decorated[0]) : [];
    const exempt = candidates.length > 0 ? exemptNamesOf(subject) : [];
    this.methods = new Set(
      candidates.filter(
        (method) => typeof method.key === 'string' && !exempt.includes(method.key) && !isStreamMethod(method),
      ),
    );
  }
}

export function declareOnClass(prototype: object, declaration: Declaration): void {
  Reflect.defineMetadata(CLASS_DECLARATIONS, [declaration, ...declaredOnClass(prototype)], prototype);
}

export function declaredOnClass(prototype: object): Declaration[] {
  return (Reflect.getOwnMetadata(CLASS_DECLARATIONS, prototype) as Declaration[] | undefined) ?? [];
}

/** The hooks and the fallback methods, which must run also while the class's circuit is open. */
export function exemptNamesOf(subject: object): string[] {
  const fallbacks = guardedMethodsOf(subject)
    .flatMap(({ declarations }) => declarations.filter(({ decorator }) => decorator === 'Fallback'))
    .flatMap(({ options }) => (typeof options === 'string' ? options : (readText(options, 'method') ?? [])));
  return [...LIFECYCLE_HOOKS, ...fallbacks];
}

/** Whether only `super` reaches the method. */
export function isOverridden({ host, key }: GuardedMethod, subject: object): boolean {
  const prototype = Object.hasOwn(subject, 'constructor')
    ? subject
    : (Object.getPrototypeOf(subject) as object);
  return Reflect.get(prototype, key) !== Reflect.get(host, key);
}

/** The object and all that it inherits from, nearest first, without the `Object.prototype` at the end. */
export function prototypeChainOf(object: object): object[] {
  const parent = Object.getPrototypeOf(object) as object | null;
  return parent ? [object, ...prototypeChainOf(parent)] : [];
}
