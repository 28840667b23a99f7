import type { Attempt } from '../call/attempt.js';
import { freeCaller } from '../call/waiting.js';
import { runInScope } from '../context/scope.js';
import { consumerLeft, failMidway, type StreamObserver, streamObserverOf } from './stream.js';

type Step = IteratorResult<unknown, unknown>;

/** One run of a generator. It is pulled, so it never gets ahead of its consumer. */
export class Feed {
  /** Held back while the policies record the success. */
  first: Step | undefined;
  private readonly pace: StreamObserver | undefined;
  private hasEnded = false;
  private isPulling = false;
  private failure: { readonly error: unknown } | undefined;
  private rejectPull: ((error: unknown) => void) | undefined;

  constructor(
    private readonly iterator: AsyncIterator<unknown, unknown, unknown>,
    /** Missing for what a fallback gave. */
    readonly attempt: Attempt | undefined,
  ) {
    this.pace = streamObserverOf(attempt);
  }

  /** Settles at the first value or the end, whichever comes first. */
  async start(): Promise<unknown> {
    const { attempt } = this;
    attempt?.onAbort((reason) => this.fail(reason));
    const first = await this.iterator.next();
    if (attempt?.aborted) {
      await this.close();
      throw attempt.aborted.reason;
    }
    this.first = first;
    if (first.done) this.hasEnded = true;
    else attempt?.hold();
    return first.value;
  }

  async next(sent: unknown): Promise<Step> {
    if (this.failure) {
      await this.waitForGeneratorToStop();
      throw this.failure.error;
    }
    this.pace?.onWait();
    this.isPulling = true;
    try {
      const step = await new Promise<Step>((resolve, reject) => {
        this.rejectPull = reject;
        this.inScope(() => this.iterator.next(sent)).then(resolve, reject);
      });
      this.pace?.onValue();
      if (step.done) this.end();
      return step;
    } catch (error) {
      this.fail(error);
      await this.waitForGeneratorToStop();
      throw error;
    } finally {
      this.isPulling = false;
    }
  }

  /** Closes the generator early, and waits for its clean-up unless that is stuck behind a pending `next()`. */
  async leave(): Promise<void> {
    if (this.hasEnded) return;
    this.hasEnded = true;
    const abort = consumerLeft();
    this.attempt?.abort(abort);
    this.failure = { error: abort.reason };
    this.rejectPull?.(abort.reason);
    if (!this.first) return;
    const closing = this.close();
    await (this.isPulling ? this.waitForGeneratorToStop() : closing);
    this.attempt?.release();
  }

  /** Ends it with no outcome of its own. */
  discard(): void {
    if (this.first && this.end()) void this.close();
  }

  private fail(error: unknown): void {
    if (!this.first || this.hasEnded) return;
    this.failure = { error };
    if (this.attempt) failMidway(this.attempt, error);
    this.end();
    this.rejectPull?.(error);
    // After the signal has aborted, which is what a generator's clean-up may wait for.
    queueMicrotask(() => void this.close());
  }

  /** In its caller's transaction, the consumer hears of an abort only once the generator has stopped. */
  private waitForGeneratorToStop(): Promise<void> | undefined {
    const { attempt } = this;
    if (!attempt?.aborted || !attempt.call.callersTransactions.isOpen) return undefined;
    return new Promise((resolve) => {
      const stopWaiting = freeCaller(attempt, resolve);
      void this.close().then(() => resolve(stopWaiting?.()));
    });
  }

  private end(): boolean {
    if (this.hasEnded) return false;
    this.hasEnded = true;
    this.attempt?.release();
    return true;
  }

  /** The consumer has its outcome already, so a fault in the clean-up has nobody to go to. */
  private close(): Promise<unknown> {
    return this.inScope(() => this.iterator.return?.()).catch(() => undefined);
  }

  private async inScope<Result>(work: () => Result): Promise<Awaited<Result>> {
    return await (this.attempt ? runInScope(this.attempt, work) : work());
  }
}
