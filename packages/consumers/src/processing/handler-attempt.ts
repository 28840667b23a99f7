import type { ArgumentsHost, ExecutionContext } from '@nestjs/common';
import { isObservable, lastValueFrom } from 'rxjs';
import { BusinessException } from '../../../core/src/index.js';
import { runInScope } from '../../../core/src/internal.js';
import { type FullVerdict, type RetryOutlook, retryOutlookOf } from '../../../errors/src/internal.js';
import { IDEMPOTENT } from '../../../idempotency/src/internal.js';
import { hazardOfRepeating, waitForSteps } from '../../../ledger/src/internal.js';
import {
  type FailureReporter,
  type Handle,
  type HandlerCall,
  messageContextOf,
  MessageScope,
  ReplayedFailure,
} from '../../../nest/src/internal.js';
import { callMethod, isObject, readText } from '../../../platform/src/internal.js';
import type { ServerHandler } from '../broker/broker-adapter.js';
import type { ConsumerSettings } from '../options/consumer.options.js';

const MAX_STEP_WAIT_MS = 2_000;

/** One of an event's handlers. One without `@Consumer` has no settings, and is never tried again. */
export interface EventHandler {
  readonly name: string;
  readonly settings?: ConsumerSettings;
  readonly run: ServerHandler;
  readonly callOf?: (context: ExecutionContext) => HandlerCall;
}

/** Why an attempt failed, and whether another may follow. */
export interface AttemptFailure {
  readonly handler: EventHandler;
  readonly error: unknown;
  readonly outlook: RetryOutlook;
  readonly verdict: FullVerdict;
}

/** One run of one handler for an event, with its guards, interceptors and pipes. */
export class HandlerAttempt extends MessageScope {
  private failure: { readonly error: unknown } | undefined;
  private hasPassedGuards = false;
  private isIdempotent = false;

  constructor(
    private readonly handler: EventHandler,
    data: unknown,
    context: unknown,
    requestId: string,
  ) {
    super(messageContextOf([data, context]), requestId);
  }

  override isFor(host: ArgumentsHost): boolean {
    return host.getArgByIndex(1) === this.host.getArgByIndex(1);
  }

  override takeFailure(error: unknown): boolean {
    this.failure ??= { error };
    return true;
  }

  /** Runs the handler as a call, so that the ledger records its effects, and catches its error before any filter. */
  override async enter(
    context: ExecutionContext,
    handle: Handle,
    proceed: (handle: Handle) => unknown,
  ): Promise<void> {
    const call = this.handler.callOf?.(context);
    this.hasPassedGuards = true;
    this.isIdempotent = call?.idempotent === true;
    // What a guard did, such as counting, must not prevent a retry.
    this.ledger = undefined;
    this.follow();
    // `@Idempotent` makes that call itself. An interceptor may have lost the async context.
    const makesCall = call && !Reflect.hasMetadata(IDEMPOTENT, context.getHandler());
    const asCall = makesCall
      ? (): Promise<unknown> => runInScope(this, () => call.execute(() => handle().then(untilEnd)))
      : handle;
    try {
      const result: unknown = await proceed(asCall);
      if (isObservable(result)) await untilEnd(result);
    } catch (error) {
      this.takeFailure(error);
    }
  }

  async run(reporter: FailureReporter): Promise<AttemptFailure | undefined> {
    try {
      const result = await runInScope(this, () =>
        this.handler.run(this.host.getArgByIndex(0), this.host.getArgByIndex(1)),
      );
      if (isObservable(result)) await runInScope(this, () => untilEnd(result));
    } catch (error) {
      this.takeFailure(error);
    }
    // A filter of the app's may have swallowed a guard's refusal.
    if (this.handler.settings && !this.hasPassedGuards)
      this.takeFailure(
        new BusinessException('FORBIDDEN', 'The event did not reach its handler', { status: 403 }),
      );
    if (!this.failure) return undefined;

    if (this.ledger?.stepInFlight) await waitForSteps(this.ledger, MAX_STEP_WAIT_MS);
    const { error } = this.failure;
    const verdict = reporter.classifyError(error);
    return { handler: this.handler, error, verdict, outlook: this.outlookOf(error, verdict) };
  }

  private outlookOf(error: unknown, verdict: FullVerdict): RetryOutlook {
    const code = readText(error, 'code');
    if (!this.handler.settings || code === 'IDEMPOTENCY_OUTCOME_UNKNOWN' || error instanceof ReplayedFailure)
      return 'in-doubt';
    if (code === 'IDEMPOTENCY_KEY_IN_USE') return 'refused';
    // With a `KafkaRetriableException`, the app declares that a retry is safe.
    if (isObject(error) && callMethod(error, 'getError') === error) return 'transient';
    // A rejection with no reason does not say how far the handler came.
    if (error === undefined || error === null)
      return this.mayHaveActed({ ...verdict, delivery: 'not-sent' }) ? 'in-doubt' : 'permanent';

    const record = this.failures.find(error);
    // If the error came out of a guarded call, that call has already entered its delivery in the ledger.
    const unrecorded = record ? { ...verdict, delivery: 'not-sent' as const } : verdict;
    return retryOutlookOf({
      error,
      verdict,
      hasSpentRetries: verdict.isFinal === true || record?.isFinal === true,
      isSafeToRepeat: !this.mayHaveActed(unrecorded),
    });
  }

  private mayHaveActed(verdict: FullVerdict): boolean {
    return (
      this.hasPassedGuards && !this.isIdempotent && hazardOfRepeating(this.follow(), verdict) !== undefined
    );
  }
}

function untilEnd(result: unknown): unknown {
  return isObservable(result) ? lastValueFrom(result, { defaultValue: undefined }) : result;
}
