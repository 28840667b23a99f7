import { type AsyncMethodDecorator, type ClassOrMethodDecorator, declareOnClassOrMethod } from './declare.js';

/** What one method adds to a named policy. */
export interface ResilientOptions {
  /** Declares that the method is safe to run twice. Default: only for a GET or HEAD handler. */
  readonly idempotent?: boolean;
}

/** Applies every policy in `policies[name]`. Other decorators on the method override its settings. */
export function Resilient(name: string, options: ResilientOptions | undefined): AsyncMethodDecorator;
/** Applies every policy in `policies[name]` to a method, or to each `async` method of a class. */
export function Resilient(name: string): ClassOrMethodDecorator;
export function Resilient(name: string, options?: ResilientOptions): ClassOrMethodDecorator {
  return declareOnClassOrMethod('Resilient', { ...options, name });
}
