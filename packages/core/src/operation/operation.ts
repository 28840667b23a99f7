import type { DescribeArgs } from '../../../errors/src/internal.js';
import { type Hazard, type StepName, writeHazard } from '../../../ledger/src/internal.js';
import { firstFound, followSignal, isAsyncIterable } from '../../../platform/src/internal.js';
import type { Abort } from '../call/abortable.js';
import type { Attempt } from '../call/attempt.js';
import { Call, type Callee } from '../call/call.js';
import { type Pending, toPromise } from '../call/outcome.js';
import { reportFailure } from '../call/report-failure.js';
import { isSiblingCall } from '../call/sibling-call.js';
import type { CallOptions, Failure, Work } from '../call/work.js';
import { copyOfScope } from '../context/copy-scope.js';
import { currentScope, runInScope } from '../context/scope.js';
import type { CallEvent } from '../events/event-bus.js';
import { stopAtDeadline } from '../propagation/stop-at-deadline.js';
import type { Runtime } from '../runtime/runtime.js';
import { chainOf, type Next } from './interceptor.js';
import type { OperationSpec } from './operation-spec.js';
import type { Stage } from './policy-definition.js';

interface NextCall {
  readonly operation: Operation;
  readonly options: CallOptions;
  readonly onCall: (call: Call) => void;
  isTaken: boolean;
}

/** A guarded method: its pipeline, built once and run for every call. */
export class Operation implements Callee {
  readonly name: string;
  readonly policy: string;
  readonly idempotent: boolean;
  readonly declaredIdempotent: boolean;
  readonly describeArgs: DescribeArgs | undefined;
  readonly unseenWork: Hazard;
  readonly asStep: StepName;
  readonly outlivesCaller: boolean;
  readonly isSilent: boolean;
  readonly hasClassPolicies: boolean;
  /** By policy, outermost first. */
  stages!: ReadonlyMap<string, Stage>;
  idempotencyKeyOf: Stage['idempotencyKeyOf'];
  timeLimitMs = Infinity;
  private chain!: Next;
  /** The chain without the policies of the method's class, if that has any. */
  private ownChain: Next | undefined;

  constructor(
    readonly runtime: Runtime,
    readonly spec: OperationSpec,
    stages: ReadonlyMap<string, Stage>,
    { policy, describeArgs }: Pick<Operation, 'policy' | 'describeArgs'>,
  ) {
    this.name = spec.operation;
    this.policy = policy;
    this.declaredIdempotent = spec.idempotent === true && !spec.isIdempotenceGuessed;
    // A guess holds only while watchers can overrule it.
    this.idempotent = runtime.watchers ? spec.idempotent === true : this.declaredIdempotent;
    this.isSilent = spec.isSilent === true;
    this.hasClassPolicies = spec.classPolicies !== undefined;
    this.describeArgs = describeArgs;
    this.asStep = { seen: `a call of ${this.name}` };
    this.unseenWork = writeHazard(`a call of ${this.name}, which is not idempotent`);
    this.outlivesCaller = [...stages.values()].some((stage) => stage.outlivesCaller);
    this.link(stages);
  }

  /** Calls that have begun keep the pipeline that they began in. */
  link(stages: ReadonlyMap<string, Stage>): void {
    const all = [...stages.values()];
    this.stages = stages;
    this.idempotencyKeyOf = firstFound(all, (stage) => stage.idempotencyKeyOf);
    this.timeLimitMs = Math.min(...all.map((stage) => stage.timeLimitMs ?? Infinity));
    this.chain = chainOf(all.flatMap((stage) => stage.interceptors ?? []));
    const fromClass = this.spec.classPolicies?.names;
    this.ownChain =
      fromClass &&
      chainOf(
        [...stages].flatMap(([name, stage]) => (fromClass.has(name) ? [] : (stage.interceptors ?? []))),
      );
  }

  execute(work: Work, options?: CallOptions): Promise<unknown> {
    return this.run(this.createCall(work, options));
  }

  /** Gives the options to the next call that `invoke` makes of it, past any other decorator's wrapper. */
  withOptions<Result>(options: CallOptions, onCall: (call: Call) => void, invoke: () => Result): Result {
    const nextCall: NextCall = { operation: this, options, onCall, isTaken: false };
    return runInScope({ ...copyOfScope(), nextCall }, invoke);
  }

  createCall(work: Work, options?: CallOptions): Call {
    const scope = currentScope();
    const nextCall = scope?.nextCall as NextCall | undefined;
    if (nextCall?.operation !== this || nextCall.isTaken) return new Call(this, work, options, scope);
    const call = new Call(this, work, nextCall.options, scope);
    nextCall.isTaken = true;
    nextCall.onCall(call);
    return call;
  }

  run(call: Call): Promise<unknown> {
    const { root } = call;
    const signal = call.options?.signal;
    const unfollow = signal && abortOn(signal, root, 'signal');
    root.parent?.enclose(root);
    const unwatch = call.request?.deadline && stopAtDeadline(call, call.request.deadline);

    const chain = this.ownChain && isSiblingCall(call.work.owner?.instance) ? this.ownChain : this.chain;
    const outcome: Pending = root.aborted ? Promise.reject(root.aborted.reason) : chain(root);
    call.markStarted();
    const ended = outcome.then(
      (value) => {
        unwatch?.();
        if (call.work.whenOver) call.work.whenOver(call, (failure) => end(call, failure, unfollow));
        else {
          if (isAsyncIterable(value)) this.warnOfUnguardedStream();
          end(call, undefined, unfollow);
        }
        return value;
      },
      (error: unknown) => {
        unwatch?.();
        end(call, { error }, unfollow);
        throw error;
      },
    );
    return toPromise(ended);
  }

  private warnOfUnguardedStream(): void {
    this.runtime.warnings.once(
      `stream ${this.name}`,
      () =>
        `${this.name} resolves to a stream, so it is guarded only until then. To guard the whole stream, make it an ` +
        '`async *` method that ends in `yield* await …`.',
    );
  }
}

function end(call: Call, failure: Failure | undefined, unfollow: (() => void) | undefined): void {
  if (failure) reportFailure(call, failure.error);
  else if (!call.failure && call.isObserved)
    call.emit<CallEvent>({ type: 'success', attempts: call.attempts, elapsedMs: call.elapsedMs });
  unfollow?.();
  call.finish();
}

/** Aborts the attempt with the signal. Returns the function that stops following it. */
export function abortOn(signal: AbortSignal, attempt: Attempt, cause: Abort['cause']): () => void {
  // A job's signal is the worker's.
  const isFromApp = cause !== 'signal' || !attempt.call.options?.isDurable;
  const abort = (): void => attempt.abort({ reason: signal.reason, cause, isInherited: false, isFromApp });
  if (signal.aborted) abort();
  return followSignal(signal, abort);
}
