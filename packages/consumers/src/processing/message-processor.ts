import { InfrastructureException } from '../../../core/src/index.js';
import { type AppEvent, RequestScope, runInScope } from '../../../core/src/internal.js';
import { cleanMessageOf } from '../../../errors/src/internal.js';
import type { FeatureContext } from '../../../nest/src/internal.js';
import {
  copyPlainData,
  exponentialDelay,
  type Flag,
  now,
  withJitter,
} from '../../../platform/src/internal.js';
import { type BrokerMessage, succeeds } from '../broker/broker-adapter.js';
import { interruptibleSleep } from '../broker/interruptible-sleep.js';
import { type DeadLetter, type DeadReason, Progress } from '../broker/progress.js';
import type { DeadLetterThrottle } from './dead-letter-throttle.js';
import { type AttemptFailure, type EventHandler, HandlerAttempt } from './handler-attempt.js';
import type { RunningHandlers } from './running-handlers.js';

const MAX_WAIT_MS = 300_000;
const STORE_RETRY_MS = 2_500;
const JITTER = { below: 0.2 };

/** The handlers of one pattern on one server, with the counts of its events. */
export interface Subscription {
  readonly name: string;
  readonly handlers: readonly EventHandler[];
  readonly throttle: DeadLetterThrottle;
  readonly counts: { held: number; retried: number; dead: number };
  readonly running: RunningHandlers;
  readonly holdLimitMs: number;
  /** Raised when the server begins to close. */
  readonly stopping: Flag;
  readonly app: FeatureContext;
}

/** Runs the handlers of one message until it is acknowledged, a dead letter, or back with the broker. Never rejects. */
export class MessageProcessor {
  private readonly progress: Progress;
  private readonly receivedAt = now();
  private hasBegun = false;

  constructor(
    private readonly subscription: Subscription,
    private readonly message: BrokerMessage,
    private readonly context: unknown,
  ) {
    this.progress = new Progress(message, context);
  }

  async run(data: unknown): Promise<void> {
    const { message, progress } = this;
    if (progress.pendingLetter) return this.storeDeadLetter(progress.pendingLetter);
    if (message.isBehindWaitingEvents && !progress.firstFailedAt && (await this.postpone(0))) return;
    try {
      await this.tryUntilSettled(data);
    } catch (error) {
      // Such as a payload that is nested too deeply to copy.
      await this.reject(error, this.hasBegun ? 'in-doubt' : 'unreadable');
    }
  }

  /** Makes a dead letter of a message that no consumer can handle. */
  reject(error: unknown, reason: DeadReason = 'unreadable'): Promise<void> {
    const { pendingLetter } = this.progress;
    return pendingLetter ? this.storeDeadLetter(pendingLetter) : this.deadLetter(reason, error);
  }

  private async tryUntilSettled(data: unknown): Promise<void> {
    const { message, progress } = this;
    const { stopping, throttle } = this.subscription;
    // A handler may change its payload before it fails.
    const untouched = copyPlainData(data);
    const remainingMs = Math.min(message.remainingWaitMs ?? 0, MAX_WAIT_MS);
    if (remainingMs > 0 && (await this.wait(remainingMs)) === 'postponed') return;
    while (!message.isLost) {
      if (stopping.raised) return this.settleAtShutdown();
      let waitMs: number | undefined = this.hasBegun || progress.firstFailedAt ? 0 : throttle.waitMs();
      if (waitMs === 0) {
        const payload = this.hasBegun ? copyPlainData(untouched) : data;
        this.hasBegun = true;
        waitMs = await this.runHandlers(payload);
      }
      if (waitMs === undefined || (await this.wait(waitMs)) === 'postponed') return;
    }
    await message.returnToBroker(progress.headers);
  }

  private deadLetter(reason: DeadReason, error: unknown, handler?: EventHandler): Promise<void> {
    const { throttle, app } = this.subscription;
    throttle.recordDeadLetter(reason, app.reporter.classifyError(error));
    const { code } = app.reporter.answerTo(error);
    this.progress.pendingLetter = { reason, code, handler: handler?.name };
    return this.storeDeadLetter(this.progress.pendingLetter, { error });
  }

  /** Acknowledges the event only once its copy is stored. `unreported` is a failure that `onError` has not been given yet. */
  private async storeDeadLetter(letter: DeadLetter, unreported?: { error: unknown }): Promise<void> {
    const { message, progress } = this;
    const { name, stopping, app } = this.subscription;
    do {
      const storeError = await this.copyToDeadLetters(letter);
      if (unreported) {
        this.alert(unreported.error, `The event ${name}, now a dead letter (${letter.reason}),`);
        if (storeError) this.alert(storeError, `Storing a dead letter of ${name}`);
        unreported = undefined;
      }
      if (!storeError) return;
      app.runtime.warnings.everyMinute(`dead letter ${name}`, () => storeError.message);
      if (stopping.raised || message.isLost) break;
      if ((await this.wait(STORE_RETRY_MS)) === 'postponed') return;
    } while (!message.isLost && !stopping.raised);
    if (!(await this.returnWithProgress())) await message.returnToBroker(progress.headers);
  }

  /** Returns the error, if the broker did not store the copy. */
  private async copyToDeadLetters({ code, handler }: DeadLetter): Promise<Error | undefined> {
    const { name, handlers, counts } = this.subscription;
    const failed = handlers.find((each) => each.name === handler);
    const target = [failed, ...handlers].find((each) => each?.settings)?.settings?.deadLetter;
    try {
      await this.message.copyToDeadLetters(target, this.progress.deadLetterHeaders);
    } catch (cause) {
      const problem = `A dead letter of ${name} could not be stored, so the event waits: ${cleanMessageOf(cause)}`;
      return new InfrastructureException('DEAD_LETTER_NOT_STORED', problem, { cause });
    }
    this.message.acknowledge();
    counts.dead += 1;
    this.emit('dead', () => code, handler);
    return undefined;
  }

  /** Returns the wait before the next attempt, or `undefined` if the event is settled. */
  private async runHandlers(data: unknown): Promise<number | undefined> {
    const { handlers, throttle, counts, running, app } = this.subscription;
    const { progress } = this;
    const pending = handlers.filter(({ name }) => !progress.done.has(name));
    const attempts = pending.map((handler) =>
      new HandlerAttempt(handler, data, this.context, progress.requestId).run(app.reporter),
    );
    running.runs.add(attempts);
    // Nearly always there is one, and on Node 20 each promise counts.
    const outcomes = attempts.length === 1 ? [await attempts[0]] : await Promise.all(attempts);
    running.runs.delete(attempts);
    for (const [index, { name }] of pending.entries()) if (!outcomes[index]) progress.done.add(name);
    const failures = outcomes.filter((failure) => failure !== undefined);
    if (failures.length === 0) {
      throttle.recordSuccess();
      this.message.acknowledge();
      return undefined;
    }

    const failedForMs = Date.now() - (progress.firstFailedAt ??= Date.now());
    // A failure in doubt comes first, since an operator must look into it.
    for (const reason of ['in-doubt', 'permanent', 'out-of-time'] as const) {
      const fatal = failures.find(({ outlook, handler }) =>
        reason === 'out-of-time' ? failedForMs >= handler.settings!.retryFor : outlook === reason,
      );
      if (fatal) return this.deadLetter(reason, fatal.error, fatal.handler).then(() => undefined);
    }
    if (failures.some(({ outlook }) => outlook === 'transient')) progress.failures += 1;
    counts.retried += 1;
    this.emit('retried', () => app.reporter.answerTo(failures[0]!.error).code, failures[0]!.handler.name);
    const delaysMs = failures.map((failure) => retryDelayMs(failure, progress.failures));
    return Math.min(Math.max(...delaysMs), MAX_WAIT_MS);
  }

  /** Waits in this process, or postpones the message if the wait is too long or would block other events. */
  private async wait(ms: number): Promise<'postponed' | 'held'> {
    const { message, progress } = this;
    const { counts, stopping, holdLimitMs } = this.subscription;
    const isShort = now() + ms - this.receivedAt <= holdLimitMs;
    const mayHold = isShort && message.reserveWaitSlot?.(progress.headers) !== false;
    if (!mayHold && (await this.postpone(ms))) return 'postponed';
    counts.held += 1;
    await interruptibleSleep(ms, [stopping]);
    counts.held -= 1;
    return 'held';
  }

  /** Returns false if the message was not postponed, and must still be settled here. */
  private async postpone(waitMs: number): Promise<boolean> {
    const { message, progress } = this;
    const { counts, stopping } = this.subscription;
    if (stopping.raised || message.isLost) return false;
    const onClose =
      progress.done.size > 0 || progress.pendingLetter
        ? (): Promise<void> => this.settleAtShutdown()
        : undefined;
    counts.held += 1;
    const isPostponed = await succeeds(message.postpone(progress.headers, waitMs, onClose));
    counts.held -= 1;
    return isPostponed;
  }

  /** A message that some handlers have finished must not be returned unchanged, or they would run again. */
  private async settleAtShutdown(): Promise<void> {
    const { message, progress } = this;
    if (progress.pendingLetter) return this.storeDeadLetter(progress.pendingLetter);
    if (progress.done.size === 0) return message.returnToBroker(progress.headers);
    if (await this.returnWithProgress()) return;
    const problem = 'The consumer closed before all its handlers had succeeded';
    await this.deadLetter('shutdown', new InfrastructureException('SERVICE_UNAVAILABLE', problem));
  }

  private async returnWithProgress(): Promise<boolean> {
    const { message, progress } = this;
    if (message.isLost || !message.returnWithProgress) return false;
    return succeeds(message.returnWithProgress(progress.headers));
  }

  private alert(error: unknown, label: string): void {
    runInScope(new RequestScope(this.progress.requestId), () =>
      this.subscription.app.reporter.alert(error, label),
    );
  }

  private emit(outcome: 'retried' | 'dead', codeOf: () => string, handler: string | undefined): void {
    const { name, app } = this.subscription;
    if (!app.runtime.events.observed) return;
    const source = { policy: name, operation: handler ?? name, requestId: this.progress.requestId };
    app.runtime.events.emit<AppEvent>({ type: 'consumer', outcome, code: codeOf(), ...source });
  }
}

/** A refusal costs the dependency nothing, so it does not lengthen the wait. An open circuit says when its next probe is. */
function retryDelayMs({ outlook, handler, verdict }: AttemptFailure, failures: number): number {
  const { delay, maxDelay } = handler.settings!;
  const { retryAfterMs = 0 } = verdict;
  const backoffMs = outlook === 'refused' ? delay : exponentialDelay(delay, failures);
  const requestedMs = outlook === 'refused' ? Math.min(retryAfterMs, maxDelay) : retryAfterMs;
  return Math.ceil(Math.max(requestedMs, withJitter(backoffMs, maxDelay, JITTER)));
}
