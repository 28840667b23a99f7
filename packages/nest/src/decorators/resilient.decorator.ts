import { type AsyncMethodDecorator, declare } from './declare.js';

/** What one method adds to a named policy. */
export interface ResilientOptions {
  /** Your word that running the method twice does no harm. Default: only for a GET or HEAD handler. */
  readonly idempotent?: boolean;
}

/** Applies every policy in `policies[name]`. Other decorators on the method override its settings. */
export function Resilient(name: string, options?: ResilientOptions): AsyncMethodDecorator {
  return declare('Resilient', { ...options, name });
}
