import { InfrastructureException } from '../../core/src/index.js';
import { type AppEvent, RequestScope, runInScope, type Runtime } from '../../core/src/internal.js';
import { cleanMessageOf } from '../../errors/src/internal.js';
import type { FailureReporter } from '../../nest/src/internal.js';
import { copyPlainData, type Flag, now, startTimer } from '../../platform/src/internal.js';
import type { Brake } from './brake.js';
import type { Delivery } from './broker/broker.js';
import { type DeadLetter, type DeadReason, Progress } from './broker/progress.js';
import { type EventHandler, HandlerTry, type TryFailure } from './handler-try.js';

const LONGEST_WAIT_MS = 300_000;
const STORE_AGAIN_MS = 2_500;
const JITTER = 0.2;

/** The handlers of one pattern on one server, and what has become of its events. */
export interface Subscription {
  readonly name: string;
  readonly handlers: readonly EventHandler[];
  readonly brake: Brake;
  readonly counts: { held: number; retried: number; dead: number };
  readonly holdLimitMs: number;
  /** Raised when the server begins to close. */
  readonly stopping: Flag;
  readonly runtime: Runtime;
  readonly reporter: FailureReporter;
}

/** One delivery of an event, until it is acknowledged, a dead letter, or back with the broker. It never rejects. */
export class Consumption {
  private readonly progress: Progress;
  private readonly receivedAt = now();
  private hasBegun = false;

  constructor(
    private readonly subscription: Subscription,
    private readonly delivery: Delivery,
    private readonly context: unknown,
  ) {
    this.progress = new Progress(delivery, context);
  }

  async run(data: unknown): Promise<void> {
    const { delivery, progress } = this;
    if (progress.unstored) return this.storeDeadLetter(progress.unstored);
    if (delivery.isBehindWaitingEvents && !progress.firstFailedAt && (await this.postpone(0))) return;
    try {
      await this.tryUntilSettled(data);
    } catch (error) {
      // Such as a payload that is nested too deeply to copy.
      await this.reject(error, this.hasBegun ? 'in-doubt' : 'unreadable');
    }
  }

  /** Makes a dead letter of a message that no consumer can handle. */
  reject(error: unknown, reason: DeadReason = 'unreadable'): Promise<void> {
    const { unstored } = this.progress;
    return unstored ? this.storeDeadLetter(unstored) : this.deadLetter(reason, error);
  }

  private async tryUntilSettled(data: unknown): Promise<void> {
    const { delivery, progress } = this;
    const { stopping, brake } = this.subscription;
    // A handler may change its payload before it fails.
    const untouched = copyPlainData(data);
    const remainingMs = Math.min(delivery.remainingWaitMs ?? 0, LONGEST_WAIT_MS);
    if (remainingMs > 0 && (await this.wait(remainingMs)) === 'postponed') return;
    while (!delivery.isLost) {
      if (stopping.raised) return this.leave();
      let waitMs: number | undefined = this.hasBegun || progress.firstFailedAt ? 0 : brake.waitMs();
      if (waitMs === 0) {
        const payload = this.hasBegun ? copyPlainData(untouched) : data;
        this.hasBegun = true;
        waitMs = await this.tryHandlers(payload);
      }
      if (waitMs === undefined || (await this.wait(waitMs)) === 'postponed') return;
    }
    await delivery.giveBack(progress.headers);
  }

  private deadLetter(reason: DeadReason, error: unknown, handler?: EventHandler): Promise<void> {
    const { brake, reporter } = this.subscription;
    brake.noteDead(reason, reporter.classifyError(error));
    this.progress.unstored = { reason, code: reporter.answerTo(error).code, handler: handler?.name };
    return this.storeDeadLetter(this.progress.unstored, { error });
  }

  /** Acknowledges the event only once its copy is stored. `unreported` is a failure that `onError` has yet to hear of. */
  private async storeDeadLetter(letter: DeadLetter, unreported?: { error: unknown }): Promise<void> {
    const { delivery, progress } = this;
    const { name, stopping, runtime } = this.subscription;
    do {
      const refusal = await this.copyToDeadLetters(letter);
      if (unreported) {
        this.alert(unreported.error, `The event ${name}, now a dead letter (${letter.reason}),`);
        if (refusal) this.alert(refusal, `Storing a dead letter of ${name}`);
        unreported = undefined;
      }
      if (!refusal) return;
      runtime.warnings.everyMinute(`dead letter ${name}`, () => refusal.message);
      if (stopping.raised || delivery.isLost) break;
      if ((await this.wait(STORE_AGAIN_MS)) === 'postponed') return;
    } while (!delivery.isLost && !stopping.raised);
    if (!(await this.handOver())) await delivery.giveBack(progress.headers);
  }

  /** Returns the error, if the broker did not store the copy. */
  private async copyToDeadLetters({ code, handler }: DeadLetter): Promise<Error | undefined> {
    const { name, handlers, counts } = this.subscription;
    const failed = handlers.find((each) => each.name === handler);
    const target = [failed, ...handlers].find((each) => each?.settings)?.settings?.deadLetter;
    try {
      await this.delivery.copyToDeadLetters(target, this.progress.deadHeaders);
    } catch (cause) {
      const message = `A dead letter of ${name} could not be stored, so the event waits: ${cleanMessageOf(cause)}`;
      return new InfrastructureException('DEAD_LETTER_NOT_STORED', message, { cause });
    }
    this.delivery.acknowledge();
    counts.dead += 1;
    this.emit('dead', () => code, handler);
    return undefined;
  }

  /** Gives the wait before the next try, or nothing if the event is settled. */
  private async tryHandlers(data: unknown): Promise<number | undefined> {
    const { handlers, brake, counts, reporter } = this.subscription;
    const { progress } = this;
    const pending = handlers.filter(({ name }) => !progress.done.has(name));
    const tries = pending.map((handler) =>
      new HandlerTry(handler, data, this.context, progress.requestId).run(reporter),
    );
    // Nearly always there is one, and on Node 20 each promise counts.
    const outcomes = tries.length === 1 ? [await tries[0]] : await Promise.all(tries);
    for (const [index, { name }] of pending.entries()) if (!outcomes[index]) progress.done.add(name);
    const failures = outcomes.filter((failure) => failure !== undefined);
    if (failures.length === 0) {
      brake.noteHandled();
      this.delivery.acknowledge();
      return undefined;
    }

    const failedForMs = Date.now() - (progress.firstFailedAt ??= Date.now());
    // One that may have happened is what a person most needs to hear of.
    for (const reason of ['in-doubt', 'permanent', 'out-of-time'] as const) {
      const last = failures.find(({ fate, handler }) =>
        reason === 'out-of-time' ? failedForMs >= handler.settings!.retryFor : fate === reason,
      );
      if (last) return this.deadLetter(reason, last.error, last.handler).then(() => undefined);
    }
    if (failures.some(({ fate }) => fate === 'transient')) progress.failures += 1;
    counts.retried += 1;
    this.emit('retried', () => reporter.answerTo(failures[0]!.error).code, failures[0]!.handler.name);
    return Math.min(
      Math.max(...failures.map((failure) => waitAfter(failure, progress.failures))),
      LONGEST_WAIT_MS,
    );
  }

  /** Spends a wait in this process, unless it is too long or would hold up other events. */
  private async wait(ms: number): Promise<'postponed' | 'held'> {
    const { delivery, progress } = this;
    const isShort = now() + ms - this.receivedAt <= this.subscription.holdLimitMs;
    const mayHold = isShort && delivery.claimPlaceToWait?.(progress.headers) !== false;
    if (!mayHold && (await this.postpone(ms))) return 'postponed';
    await this.hold(ms);
    return 'held';
  }

  /** Returns false if the event is still this delivery's to settle. */
  private async postpone(waitMs: number): Promise<boolean> {
    const { delivery, progress } = this;
    const { counts, stopping } = this.subscription;
    if (stopping.raised || delivery.isLost) return false;
    const onClose =
      progress.done.size > 0 || progress.unstored ? (): Promise<void> => this.leave() : undefined;
    counts.held += 1;
    const isPostponed = await delivery.postpone(progress.headers, waitMs, onClose).then(
      () => true,
      () => false,
    );
    counts.held -= 1;
    return isPostponed;
  }

  private hold(ms: number): Promise<void> {
    const { counts, stopping } = this.subscription;
    if (stopping.raised) return Promise.resolve();
    counts.held += 1;
    return new Promise((resolve) => {
      const end = (): void => {
        counts.held -= 1;
        for (const stop of stops) stop();
        resolve();
      };
      const stops = [startTimer(ms, end), stopping.watch(end)];
    });
  }

  /** An event that some of its handlers have handled cannot go back as it came. */
  private async leave(): Promise<void> {
    const { delivery, progress } = this;
    if (progress.unstored) return this.storeDeadLetter(progress.unstored);
    if (progress.done.size === 0) return delivery.giveBack(progress.headers);
    if (await this.handOver()) return;
    await this.deadLetter(
      'shutdown',
      new InfrastructureException(
        'SERVICE_UNAVAILABLE',
        'The consumer closed before all its handlers had succeeded',
      ),
    );
  }

  private async handOver(): Promise<boolean> {
    return !this.delivery.isLost && this.delivery.handOver(this.progress.headers).catch(() => false);
  }

  private alert(error: unknown, label: string): void {
    runInScope(new RequestScope(this.progress.requestId), () =>
      this.subscription.reporter.alert(error, label),
    );
  }

  private emit(outcome: 'retried' | 'dead', codeOf: () => string, handler: string | undefined): void {
    const { name, runtime } = this.subscription;
    if (!runtime.events.observed) return;
    const source = { policy: name, operation: handler ?? name, requestId: this.progress.requestId };
    runtime.events.emit<AppEvent>({ type: 'consumer', outcome, code: codeOf(), ...source });
  }
}

/** A refusal costs the dependency nothing, so it does not lengthen the wait. An open circuit says when its next probe is. */
function waitAfter({ fate, handler, retryAfterMs = 0 }: TryFailure, failures: number): number {
  const { delay, maxDelay } = handler.settings!;
  const own = Math.min(fate === 'refused' ? delay : delay * 2 ** (failures - 1), maxDelay);
  const asked = fate === 'refused' ? Math.min(retryAfterMs, maxDelay) : retryAfterMs;
  return Math.ceil(Math.max(asked, own * (1 - JITTER * Math.random())));
}
