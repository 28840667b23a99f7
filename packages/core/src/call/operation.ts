import { reportFailure } from '../failure/report-failure.js';
import type { EffectiveSettings } from '../policy/effective-settings.js';
import type { Runtime } from '../runtime/runtime.js';
import { Call, type Work } from './call.js';
import { followSignal } from './follow-signal.js';
import { chainOf, type Interceptor, type Next } from './interceptor.js';

/** What `@Tool` adds to a method. */
export interface ToolTraits {
  readonly id: string;
  /** Limits for every `createFetch` below it. */
  readonly connect: number | undefined;
  readonly read: number | undefined;
  readonly callbackWithinMs: number | undefined;
}

export interface OperationTraits {
  /** `Class.method`. */
  readonly name: string;
  /** The policy's name, or else the operation's. */
  readonly policy: string;
  readonly idempotent: boolean;
  readonly describeArgs: ((...args: never[]) => unknown) | undefined;
  readonly defers: boolean;
  readonly tool: ToolTraits | undefined;
  readonly settings: EffectiveSettings;
}

/** A guarded method: its chain of policies, built once and run for every call. */
export class Operation implements OperationTraits {
  readonly name: string;
  readonly policy: string;
  readonly idempotent: boolean;
  readonly describeArgs: OperationTraits['describeArgs'];
  readonly defers: boolean;
  readonly tool: ToolTraits | undefined;
  readonly settings: EffectiveSettings;
  private readonly chain: Next;

  constructor(
    readonly runtime: Runtime,
    traits: OperationTraits,
    interceptors: readonly Interceptor[],
  ) {
    this.name = traits.name;
    this.policy = traits.policy;
    this.idempotent = traits.idempotent;
    this.describeArgs = traits.describeArgs;
    this.defers = traits.defers;
    this.tool = traits.tool;
    this.settings = traits.settings;
    this.chain = chainOf(interceptors);
  }

  execute(work: Work, signal?: AbortSignal): Promise<unknown> {
    return this.run(new Call(this, work), signal);
  }

  run(call: Call, signal = call.directive?.signal): Promise<unknown> {
    if (signal?.aborted) call.abort(signal.reason, 'caller');
    const unfollow = signal && followSignal(signal, () => call.abort(signal.reason, 'caller'));
    call.parent?.enclose(call);
    if (!this.idempotent) call.parent?.countWrite(1);

    return (call.aborted ? Promise.reject(call.aborted.reason) : this.chain(call)).then(
      (value) => {
        if (!call.failure && call.isObserved) {
          call.emit({ type: 'success', attempts: call.attempts, elapsedMs: call.elapsedMs });
        }
        this.finish(call, unfollow);
        return value;
      },
      (error: unknown) => {
        reportFailure(call, error);
        this.finish(call, unfollow);
        throw error;
      },
    );
  }

  private finish(call: Call, unfollow: (() => void) | undefined): void {
    unfollow?.();
    call.origin = undefined;
    call.parent?.dismiss(call);
    const didNothing = call.failure !== undefined && call.delivery !== 'unknown';
    if (didNothing && !this.idempotent) call.parent?.countWrite(-1);
  }
}
