import { now } from '../../../../platform/src/internal.js';
import type { OverdueListener } from '../../call/attempt-observer.js';
import type { Attempt } from '../../call/attempt.js';
import type { Circuit } from './circuit.js';
import type { Admission, Outcome } from './phases.js';

/** An attempt that a circuit has admitted. Its nested calls under the same circuit find it, and it counts once. */
export class Visit implements OverdueListener {
  hasCountedNested = false;
  private isRecorded = false;
  private isOverdue = false;

  constructor(
    private readonly circuit: Circuit,
    readonly admission: Admission,
    private readonly attempt: Attempt,
    /** The visit of an enclosing call. It is let go once this one is recorded. */
    private callers: Visit | undefined,
  ) {}

  record(outcome: Outcome, error?: unknown, answeredAt?: number): void {
    if (this.isRecorded) return;
    const { circuit, admission, attempt, callers } = this;
    this.isRecorded = true;
    this.callers = undefined;
    if (callers && outcome === 'uncounted' && !this.hasCountedNested) return;
    if (callers) callers.hasCountedNested = true;
    const at = now();
    const durationMs = (answeredAt ?? at) - (attempt.startedAt ?? answeredAt ?? at);
    circuit.record(admission, { outcome, error, durationMs, at, operation: attempt.call.operation.name });
  }

  /** One slow write is one failure, however many of the calls around it are overdue with it. */
  onOverdue(error: unknown): void {
    let outermost = this.callers ?? this;
    while (outermost.callers) outermost = outermost.callers;
    this.record(outermost.isOverdue ? 'uncounted' : 'failure', error);
    this.isOverdue = outermost.isOverdue = true;
  }
}
