import { InfrastructureException } from '../../../core/src/index.js';
import { type AppEvent, runInScope, type Runtime } from '../../../core/src/internal.js';
import { copyPlainData, type Flag, now, startTimer } from '../../../platform/src/internal.js';
import type { FailureReporter } from '../errors/failure-reporter.js';
import { cleanMessageOf } from '../log/clean-message.js';
import { RequestScope } from '../request/request-scope.js';
import type { Brake } from './brake.js';
import type { Delivery } from './broker.js';
import { type EventHandler, HandlerTry, type TryFailure } from './handler-try.js';
import { type DeadReason, Progress } from './progress.js';

const LONGEST_WAIT_MS = 300_000;
const COPY_PAUSE_MS = 1_000;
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

  constructor(
    private readonly subscription: Subscription,
    private readonly delivery: Delivery,
    private readonly context: unknown,
  ) {
    this.progress = new Progress(delivery, context);
  }

  async run(data: unknown): Promise<void> {
    const { delivery, subscription } = this;
    if (delivery.isForOthers) return delivery.acknowledge();
    // A handler may change its payload before it fails.
    const untouched = copyPlainData(data);
    let hasBegun = false;
    while (!delivery.isLost) {
      if (subscription.stopping.raised) return this.leave();
      let waitMs: number | undefined =
        hasBegun || this.progress.firstFailedAt ? 0 : subscription.brake.waitMs();
      if (waitMs === 0) {
        waitMs = await this.tryHandlers(hasBegun ? copyPlainData(untouched) : data);
        hasBegun = true;
      }
      if (waitMs === undefined || (await this.postponeIfLong(waitMs))) return;
      await this.hold(waitMs);
    }
  }

  /** Copies the event to the dead letters, for as long as that takes, and only then acknowledges it. */
  async deadLetter(reason: DeadReason, error: unknown, handler?: EventHandler): Promise<void> {
    const { delivery, progress } = this;
    const { name, handlers, brake, counts, stopping, reporter, runtime } = this.subscription;
    const { code } = reporter.answerTo(error);
    const target = [handler, ...handlers].find((each) => each?.settings)?.settings?.deadLetter;
    for (;;) {
      try {
        await delivery.copyToDeadLetters(target, progress.deadHeaders(reason, code));
        break;
      } catch (fault) {
        runtime.warnings.everyMinute(
          `dead letter ${name}`,
          () => `A dead letter of ${name} could not be stored, so the event waits: ${cleanMessageOf(fault)}`,
        );
        if (stopping.raised || delivery.isLost) return delivery.giveBack();
        await this.hold(COPY_PAUSE_MS);
      }
    }
    delivery.acknowledge();
    brake.noteDead();
    counts.dead += 1;
    this.emit('dead', error, handler);
    runInScope(new RequestScope(progress.requestId), () =>
      reporter.alert(error, `The event ${name}, now a dead letter (${reason}),`),
    );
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
    this.emit('retried', failures[0]!.error, failures[0]!.handler);
    return Math.min(
      Math.max(...failures.map((failure) => waitAfter(failure, progress.failures))),
      LONGEST_WAIT_MS,
    );
  }

  private async postponeIfLong(waitMs: number): Promise<boolean> {
    const { holdLimitMs, stopping } = this.subscription;
    if (stopping.raised || now() + waitMs - this.receivedAt <= holdLimitMs) return false;
    const onClose = this.progress.done.size > 0 ? (): Promise<void> => this.leave() : undefined;
    return this.delivery.postpone(this.progress.headers, waitMs, onClose).then(
      () => true,
      () => false,
    );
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
    if (progress.done.size === 0) return delivery.giveBack();
    if (await delivery.handOver(progress.headers).catch(() => false)) return;
    await this.deadLetter(
      'shutdown',
      new InfrastructureException(
        'SERVICE_UNAVAILABLE',
        'The consumer closed before all its handlers had succeeded',
      ),
    );
  }

  private emit(outcome: 'retried' | 'dead', error: unknown, handler: EventHandler | undefined): void {
    const { name, runtime, reporter } = this.subscription;
    if (!runtime.events.observed) return;
    const source = { policy: name, operation: handler?.name ?? name, requestId: this.progress.requestId };
    runtime.events.emit<AppEvent>({
      type: 'consumer',
      outcome,
      code: reporter.answerTo(error).code,
      ...source,
    });
  }
}

/** A refusal costs the dependency nothing, so it does not lengthen the wait. An open circuit says when its next probe is. */
function waitAfter({ fate, handler, retryAfterMs = 0 }: TryFailure, failures: number): number {
  const { delay, maxDelay } = handler.settings!;
  const own = Math.min(fate === 'refused' ? delay : delay * 2 ** (failures - 1), maxDelay);
  const asked = fate === 'refused' ? Math.min(retryAfterMs, maxDelay) : retryAfterMs;
  return Math.ceil(Math.max(asked, own * (1 - JITTER * Math.random())));
}
