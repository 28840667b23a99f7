import type * as z from 'zod/mini';
import type { Call } from '../call/call.js';
import type { PolicyState, Runtime, StateClass } from '../runtime/runtime.js';
import type { ResolvedOptions } from '../runtime/state-registry.js';
import type { Interceptor } from './interceptor.js';
import type { OperationSpec, WrittenOptions } from './operation-spec.js';

/** Defines one kind of policy. Decorators, settings, snapshots and the audit all read this. */
export interface PolicyDefinition<Options extends object = object> {
  /** The policy's key in `policies` and `createPolicy`. */
  readonly name: string;
  /** The policy's place in the pipeline. The lowest is outermost. */
  readonly order: number;
  /** Missing if a method cannot ask for it. */
  readonly decorator?: {
    readonly name: string;
    readonly schema: z.ZodMiniType<Options>;
    readonly isStackable?: boolean;
  };
  /** The schema of the options in `policies` and `defaults`. Missing if the policy belongs to one method. */
  readonly namedSchema?: z.ZodMiniType<Options>;
  /** The policy whose options it reads, if it has none of its own. */
  readonly optionsOf?: string;
  /** The policy's `name` option is the first choice for the operation's name in events and metrics. */
  readonly namesOperation?: boolean;
  /** The policy marks a call to a dependency, and such a call always gets a timeout. */
  readonly callsDependency?: boolean;
  /** The policy may run the method again or replace its result, so it cannot guard a handler that sends its own response. */
  readonly mayRepeatOrReplace?: boolean;
  /** The state that all uses of the policy in one app share. */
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
  /** The names of the policies that mark a call to a dependency, innermost first, with `undefined` for an unnamed one. */
  readonly dependencyPolicyNames: readonly (string | undefined)[];
  /** The stages further out. */
  readonly outer: readonly Stage[];
  /** Written options win over `policies[name]`, which wins over `defaults`. */
  resolve(written?: Options & WrittenOptions): ResolvedOptions<Options>;
}

/** What one policy adds to one operation. */
export interface Stage {
  readonly interceptors?: readonly Interceptor[];
  /** The names of the circuits, pools or limits that it uses. */
  readonly names?: readonly string[];
  /** The policy's part of the operation's effective settings. */
  readonly settings?: object;
  readonly audit?: StageAudit;
  readonly timeLimitMs?: number;
  /** The work must happen, so the deadline and abort of an enclosing call do not reach it. */
  readonly outlivesCaller?: boolean;
  readonly idempotencyKeyOf?: ((call: Call) => string | undefined) | undefined;
  readonly capacity?: Capacity;
}

/** Capacity for calls, which an injected fault can take away. */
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
  problems?(method: AuditedMethod): AuditProblems;
}

export interface AuditedMethod {
  /** The method handles a route, so its dependencies are in the methods that it calls. */
  readonly isRoute: boolean;
  /** A plan or a queue handles the method's failure. */
  readonly isSupervised: boolean;
  readonly timeout: { readonly attempt: number; readonly total: number };
  has(policy: string): boolean;
}

type Problem = string | false | undefined;

/** By rule, the message for each way in which the method breaks it. */
export type AuditProblems = Readonly<Record<string, Problem | Problem[]>>;

export type Named<Settings> = Settings & { readonly name: string };
