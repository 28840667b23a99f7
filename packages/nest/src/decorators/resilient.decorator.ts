import { type AsyncMethodDecorator, declare } from './declare.js';

/** What one method adds to a named policy. */
export interface ResilientOptions {
  /** Declares that the method is safe to run twice. Default: only for a GET or HEAD handler. */
  readonly idempotent?: boolean;
}

/** Applies every policy in `policies[name]`. Other decorators on the method override its settings. */
export function Resilient(name: string, options?: ResilientOptions): AsyncMethodDecorator {
  return declare('Resilient', { ...options, name });
}
