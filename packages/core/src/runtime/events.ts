import type { CircuitState } from '../circuit-breaker/circuit-handle.js';
import type { FailureKind } from '../classify/verdict.js';

/** Why a failure that might have been retried was not. */
export type WithheldReason =
  | 'not-idempotent'
  | 'write-begun'
  | 'unrecognised'
  | 'max-delay'
  | 'deadline'
  | 'circuit-open'
  | 'shutdown'
  | 'hang-up'
  | 'stream-read'
  | 'already-retried'
  | 'budget'
  | 'capacity';

/** Why a policy turned an attempt away. */
export type RefusalReason = 'circuit-open' | 'bulkhead-full' | 'rate-limit' | 'shed';

export type CallEventDetails =
  | { readonly type: 'success'; readonly attempts: number; readonly elapsedMs: number }
  | {
      readonly type: 'failure';
      readonly error: unknown;
      readonly kind: FailureKind;
      readonly attempts: number;
      readonly elapsedMs: number;
    }
  | {
      /** One run of the method has its outcome. */
      readonly type: 'attempt';
      readonly attempt: number;
      readonly elapsedMs: number;
      readonly failure?: { readonly error: unknown; readonly kind: FailureKind };
    }
  | { readonly type: 'retry'; readonly error: unknown; readonly attempt: number; readonly delayMs: number }
  | { readonly type: 'retry-withheld'; readonly error: unknown; readonly reason: WithheldReason }
  | { readonly type: 'timeout'; readonly scope: 'attempt' | 'total'; readonly timeoutMs: number }
  | { readonly type: 'rejected'; readonly reason: RefusalReason }
  | { readonly type: 'fallback'; readonly error: unknown };

interface CircuitEventDetails {
  readonly type: 'circuit';
  readonly from: CircuitState;
  readonly to: CircuitState;
  /** Which circuit, where the breaker has one per key. */
  readonly key: string | undefined;
}

type JobEventDetails =
  | {
      /** `policy` is the step's tool, and `operation` the plan. */
      readonly type: 'step';
      readonly step: string;
      readonly status:
        'running' | 'succeeded' | 'failed' | 'unknown' | 'skipped' | 'compensated' | 'compensation-failed';
    }
  | { readonly type: 'queued'; readonly ticket: string }
  | { readonly type: 'dead-letter'; readonly ticket: string; readonly code: string };

/** A request or message was answered with the envelope. `operation` is its route or handler. */
interface AnswerEventDetails {
  readonly type: 'error-answer';
  readonly error: unknown;
  readonly kind: FailureKind;
  readonly status: number;
  readonly code: string;
}

/** Something that a policy did. Each call ends in one `success` or one `failure`. */
export type ResilienceEvent = (
  CallEventDetails | CircuitEventDetails | JobEventDetails | AnswerEventDetails
) & {
  /** The policy's name, or else the operation. */
  readonly policy: string;
  /** `Class.method`. A change of circuit that no call caused has the policy here. */
  readonly operation: string;
  readonly requestId: string | undefined;
};

/** Receives every event. If it throws or rejects, that is logged and no call is affected. */
export type ResilienceListener = (event: ResilienceEvent) => unknown;

export class EventBus {
  private readonly listeners = new Set<ResilienceListener>();

  constructor(private readonly onListenerFault: (fault: unknown) => void) {}

  /** With nobody listening, no event need be built. */
  get observed(): boolean {
    return this.listeners.size > 0;
  }

  subscribe(listener: ResilienceListener): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  emit(event: ResilienceEvent): void {
    for (const listener of this.listeners) this.shield(() => listener(event));
  }

  /** Runs a listener's code so that its faults go no further than the log. */
  shield(listen: () => unknown): void {
    try {
      const result = listen();
      if (result instanceof Promise) result.catch(this.onListenerFault);
    } catch (fault) {
      this.onListenerFault(fault);
    }
  }
}
