import type * as z from 'zod/mini';
import type { Call } from '../call/call.js';
import type { PolicyState, Runtime, StateClass } from '../runtime/runtime.js';
import type { ResolvedOptions } from '../runtime/state-registry.js';
import type { Interceptor } from './interceptor.js';
import type { OperationSpec, WrittenOptions } from './operation-spec.js';

/** All that there is to say about one kind of policy. Decorators, settings, snapshots and the audit read it. */
export interface PolicyDefinition<Options extends object = object> {
  /** Its key in `policies` and `createPolicy`. */
  readonly name: string;
  /** Its place in the pipeline. The lowest is outermost. */
  readonly order: number;
  /** Missing if a method cannot ask for it. */
  readonly decorator?: {
    readonly name: string;
    readonly schema: z.ZodMiniType<Options>;
    readonly isStackable?: boolean;
  };
  /** Its options in `policies` and `defaults`. Missing if it belongs to one method. */
  readonly namedSchema?: z.ZodMiniType<Options>;
  /** The policy whose options it reads, if it has none of its own. */
  readonly optionsOf?: string;
  /** Its `name` is the first choice for what the operation goes by in events and metrics. */
  readonly namesOperation?: boolean;
  /** It marks a call to another system, and none of those goes without a time limit. */
  readonly callsOut?: boolean;
  /** It may run the method again or answer in its place, which a handler that sends its own answer cannot have. */
  readonly answersAgain?: boolean;
  /** What all its uses in one app share. */
  readonly state?: StateClass<PolicyState>;
  /** Runs once for every operation, also if the policy is off there. */
  build(context: BuildContext<Options>): Stage;
}

export interface BuildContext<Options extends object> {
  readonly runtime: Runtime;
  readonly spec: OperationSpec;
  /** A decorator or the operation's named policy asks for it. */
  readonly isOn: boolean;
  /** What was written on the method, from the top down. */
  readonly written: readonly (Options & WrittenOptions)[];
  /** The names of the policies that call out, innermost first, with `undefined` for one that has none. */
  readonly callingOut: readonly (string | undefined)[];
  /** The stages further out. */
  readonly outer: readonly Stage[];
  /** Written options win over `policies[name]`, which wins over `defaults`. */
  resolve(written?: Options & WrittenOptions): ResolvedOptions<Options>;
}

/** What one policy adds to one operation. */
export interface Stage {
  readonly interceptors?: readonly Interceptor[];
  /** The names that its parts go by. */
  readonly names?: readonly string[];
  /** Its part of the operation's effective settings. */
  readonly settings?: object;
  readonly audit?: StageAudit;
  readonly timeLimitMs?: number;
  /** The work must happen, so the deadline and abort of an enclosing call do not reach it. */
  readonly outlivesCaller?: boolean;
  readonly idempotencyKeyOf?: ((call: Call) => string | undefined) | undefined;
  readonly capacity?: Capacity;
}

/** Room for calls, which a drill can take away. */
export interface Capacity {
  /** Returns the function that gives it back. */
  exhaust(): () => void;
}

/** What the audit says of one policy on one method. */
export interface StageAudit {
  /** The column of the audit's table. */
  readonly title: string;
  /** Missing if the policy is off. */
  readonly summary: string | undefined;
  problems?(method: AuditedMethod): readonly AuditProblem[];
}

export interface AuditedMethod {
  /** Its dependencies are in the methods that it calls. */
  readonly isRoute: boolean;
  /** Its failure is for a plan or a queue to handle. */
  readonly isSupervised: boolean;
  readonly timeout: { readonly attempt: number; readonly total: number };
  has(policy: string): boolean;
}

/** A rule, and the message if the method breaks it. */
export type AuditProblem = readonly [rule: string, message: string | false | undefined];
