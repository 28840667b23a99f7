import { startTimer } from '../../../../platform/src/internal.js';
import type { Attempt } from '../../call/attempt.js';
import type { Next } from '../../operation/interceptor.js';

/** Attempts that run side by side. The first result wins, and the others are aborted. */
export class Race {
  readonly outcome: Promise<unknown>;
  isDecided = false;
  private readonly running = new Set<Attempt>();
  private failure: { readonly error: unknown } | undefined;
  private resolve!: (value: unknown) => void;
  private reject!: (error: unknown) => void;

  constructor(
    private readonly attempt: Attempt,
    private readonly next: Next,
  ) {
    this.outcome = new Promise((resolve, reject) => Object.assign(this, { resolve, reject }));
  }

  enter(isOptional: boolean): void {
    const runner = this.attempt.fork(isOptional);
    this.running.add(runner);
    this.next(runner).then(
      (value) => this.decide(runner, () => this.resolve(value)),
      (error: unknown) => this.fail(runner, error, isOptional),
    );
  }

  /** Resolves after so long, or at the outcome. */
  lastFor(ms: number): Promise<void> {
    return new Promise((resolve) => {
      const stopTimer = startTimer(ms, resolve);
      const end = (): void => resolve(stopTimer());
      this.outcome.then(end, end);
    });
  }

  private fail(runner: Attempt, error: unknown, isOptional: boolean): void {
    if (this.isDecided) return;
    const hasRun = runner.startedAt !== undefined;
    // The dependency's "no" is an answer. A hedge that was refused says nothing.
    if (hasRun && this.attempt.call.classify(error).kind === 'business')
      return this.decide(runner, () => this.reject(error));
    if (hasRun || !isOptional) this.failure = { error };
    this.running.delete(runner);
    if (this.running.size === 0) this.decide(runner, () => this.reject(this.failure?.error));
  }

  private decide(winner: Attempt, settle: () => void): void {
    if (this.isDecided) return;
    this.isDecided = true;
    this.running.delete(winner);
    for (const loser of this.running) {
      const reason = new DOMException('Another attempt answered first', 'AbortError');
      loser.abort({ reason, cause: 'policy', isInherited: false });
    }
    settle();
  }
}
