import type { DescribeArgs } from '../../../errors/src/internal.js';
import type { Stage } from './policy-definition.js';

/** The options of one policy, checked and not yet merged with any others. */
export interface WrittenOptions {
  readonly name?: string | undefined;
}

/** All the options that a user wrote for one operation. */
export interface OperationSpec {
  readonly operation: string;
  /** Applies every policy configured under this name, and is the name of any that has none. */
  readonly policy?: string | undefined;
  readonly idempotent?: boolean | undefined;
  /** Idempotence was not declared, but inferred because the method handles a GET or HEAD. */
  readonly isIdempotenceGuessed?: boolean;
  /** The method is known to be an `async *` method, or to return an Observable. */
  readonly isStream?: boolean;
  readonly describeArgs?: DescribeArgs | undefined;
  /** By policy, the options that were written on the method, from the top down. */
  readonly options: Readonly<Record<string, readonly WrittenOptions[] | undefined>>;
  /** Policies that are not in the built-in list. */
  readonly extraPolicies?: readonly ExtraPolicy[];
  /** A plan or a queue may run it and handle its failure. It has the built-in time limit even with no client. */
  readonly isSupervised?: boolean;
  /** The operation only gives its code a call context, and emits no events. */
  readonly isSilent?: boolean;
  /** Uses the state that the name already has, though a decorator gave it other settings. */
  readonly adoptsState?: boolean;
  readonly classPolicies?: ClassPolicies;
  /** Where the user wrote this policy, for error messages. */
  placeOf(policy: string): string;
}

/** How the decorators on a class apply to one of its methods. */
export interface ClassPolicies {
  /** The operation's name in events and metrics, if it has no named policy. */
  readonly label: string;
  /** The policies that are not the method's own. A call from another covered method skips them. */
  readonly names: ReadonlySet<string>;
  /** The policies that the method cannot have, though the named policy of its class does. */
  readonly switchedOff: readonly string[];
  /** By policy, whose breaker, pool or budget it uses if its decorator has no name: the class's or the method's. */
  readonly stateOwners: ReadonlyMap<string, { readonly label: string; readonly identity: object }>;
}

/** A policy of a user or of another package, which finds its place next to a named one. */
export interface ExtraPolicy {
  readonly name: string;
  readonly side: 'inside' | 'outside';
  readonly neighbour: string;
  build(): Stage;
}
