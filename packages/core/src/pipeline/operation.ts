import { type Hazard, type StepName, writeHazard } from '../effects/ledger/hazard.js';
import type { DescribeArgs } from '../errors/failure/argument-shapes.js';
import { firstFound } from '../errors/verdict/table.js';
import type { Abort, Attempt } from './attempt.js';
import { Call } from './call.js';
import type { CallEvent } from './events.js';
import { followSignal } from './follow-signal.js';
import { chainOf, type Next } from './interceptor.js';
import type { OperationSpec } from './operation-spec.js';
import type { Stage } from './policy-definition.js';
import { reportFailure } from './report-failure.js';
import type { Runtime } from './runtime.js';
import { currentScope } from './scope.js';
import { consumerLeft, isAsyncIterable, warnOfUnguardedStream } from './stream.js';
import type { CallOptions, Work } from './work.js';

/** A guarded method: its pipeline, built once and run for every call. */
export class Operation {
  /** `Class.method`. */
  readonly name: string;
  /** The policy's name, or else the operation's. */
  readonly policy: string;
  readonly idempotent: boolean;
  readonly describeArgs: DescribeArgs | undefined;
  /** What a caller's ledger says of a call that did something out of sight. */
  readonly unseenWork: Hazard;
  readonly asStep: StepName;
  readonly outlivesCaller: boolean;
  /** By policy, outermost first. */
  stages!: ReadonlyMap<string, Stage>;
  idempotencyKeyOf: Stage['idempotencyKeyOf'];
  /** The longest that one run of the method may take. */
  timeLimitMs = Infinity;
  private chain!: Next;

  constructor(
    readonly runtime: Runtime,
    readonly spec: OperationSpec,
    stages: ReadonlyMap<string, Stage>,
    { policy, describeArgs }: Pick<Operation, 'policy' | 'describeArgs'>,
  ) {
    this.name = spec.operation;
    this.policy = policy;
    this.idempotent = spec.idempotent === true;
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
  }

  execute(work: Work, options?: CallOptions): Promise<unknown> {
    return this.run(this.createCall(work, options));
  }

  createCall(work: Work, options?: CallOptions): Call {
    const nextCall = currentScope()?.nextCall;
    if (nextCall?.operation !== this || nextCall.call) return new Call(this, work, options);
    return (nextCall.call = new Call(this, work, nextCall.options));
  }

  run(call: Call): Promise<unknown> {
    const { root } = call;
    const signal = call.options?.signal;
    const unfollow = both(signal && abortOn(signal, root, 'signal'), followReader(call));
    root.parent?.enclose(root);

    const outcome = root.aborted ? Promise.reject(root.aborted.reason) : this.chain(root);
    call.isStarting = false;
    return outcome.then(
      (value) => {
        if (!call.work.isStream && isAsyncIterable(value)) warnOfUnguardedStream(call);
        if (call.work.isStream && root.isRunning && !call.failure)
          root.observe({ onEnd: () => end(call, root.midwayFailure, unfollow) });
        else end(call, root.midwayFailure, unfollow);
        return value;
      },
      (error: unknown) => {
        end(call, { error }, unfollow);
        throw error;
      },
    );
  }
}

/** A handler that writes a stream to its response is not told when the client leaves, and would read it to its end. */
function followReader({ work, idempotent, request, root }: Call): (() => void) | undefined {
  return work.isStream && idempotent ? request?.onReaderLeft?.(() => root.abort(consumerLeft())) : undefined;
}

function both(first: (() => void) | undefined, second: (() => void) | undefined): (() => void) | undefined {
  return first && second ? () => (first(), second()) : (first ?? second);
}

function end(call: Call, failure: Attempt['failure'], unfollow: (() => void) | undefined): void {
  if (failure) reportFailure(call, failure.error);
  else if (!call.failure && call.isObserved)
    call.emit<CallEvent>({ type: 'success', attempts: call.attempts, elapsedMs: call.elapsedMs });
  unfollow?.();
  call.finish();
}

/** Aborts the attempt with the signal. Returns the function that stops following it. */
export function abortOn(signal: AbortSignal, attempt: Attempt, cause: Abort['cause']): () => void {
  const abort = (): void => attempt.abort({ reason: signal.reason, cause, isInherited: false });
  if (signal.aborted) abort();
  return followSignal(signal, abort);
}
