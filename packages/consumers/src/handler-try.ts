import { setTimeout as sleep } from 'node:timers/promises';
import type { ArgumentsHost, ExecutionContext } from '@nestjs/common';
import { isObservable, lastValueFrom } from 'rxjs';
import { BusinessException } from '../../core/src/index.js';
import { runInScope } from '../../core/src/internal.js';
import { type FullVerdict, mayPassLater, wasRefused } from '../../errors/src/internal.js';
import { IDEMPOTENT } from '../../idempotency/src/internal.js';
import { hazardOfRepeating } from '../../ledger/src/internal.js';
import {
  type FailureReporter,
  type Handle,
  type HandlerCall,
  messageContextOf,
  MessageScope,
  ReplayedFailure,
} from '../../nest/src/internal.js';
import { callMethod, isObject, readText } from '../../platform/src/internal.js';
import type { ServerHandler } from './broker/broker.js';
import type { ConsumerSettings } from './consumer.options.js';

const LOOK_EVERY_MS = 50;
const MOST_LOOKS = 40;

/** One of an event's handlers. One without `@Consumer` has no settings, and is never tried again. */
export interface EventHandler {
  readonly name: string;
  readonly settings: ConsumerSettings | undefined;
  readonly run: ServerHandler;
  readonly callOf: ((context: ExecutionContext) => HandlerCall) | undefined;
}

/** Why a try failed, and what may follow. A refusal never reached the dependency. */
export interface TryFailure {
  readonly handler: EventHandler;
  readonly error: unknown;
  readonly fate: 'refused' | 'transient' | 'permanent' | 'in-doubt';
  readonly retryAfterMs: number | undefined;
}

/** One run of one handler for an event, with its guards, interceptors and pipes. */
export class HandlerTry extends MessageScope {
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

  /** Takes a failure as it was thrown, before any filter, and runs the handler as a call, so that all that it does is accounted for. */
  override async enter(
    context: ExecutionContext,
    handle: Handle,
    proceed: (handle: Handle) => unknown,
  ): Promise<void> {
    const call = this.handler.callOf?.(context);
    this.hasPassedGuards = true;
    this.isIdempotent = call?.idempotent === true;
    // What a guard did, such as counting, is no reason to withhold a try.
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

  async run(reporter: FailureReporter): Promise<TryFailure | undefined> {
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

    // What it left running, such as the rest of a `Promise.all`, may yet write.
    for (let looks = 0; looks < MOST_LOOKS && this.ledger?.stepInFlight; looks++) await sleep(LOOK_EVERY_MS);
    const { error } = this.failure;
    const verdict = reporter.classifyError(error);
    return {
      handler: this.handler,
      error,
      fate: this.fateOf(error, verdict),
      retryAfterMs: verdict.retryAfterMs,
    };
  }

  private fateOf(error: unknown, verdict: FullVerdict): TryFailure['fate'] {
    const code = readText(error, 'code');
    if (!this.handler.settings || code === 'IDEMPOTENCY_OUTCOME_UNKNOWN' || error instanceof ReplayedFailure)
      return 'in-doubt';
    if (code === 'IDEMPOTENCY_KEY_IN_USE') return 'refused';
    // A `KafkaRetriableException` is the app's own word.
    if (isObject(error) && callMethod(error, 'getError') === error) return 'transient';
    // A rejection with no reason does not say how far the handler came.
    if (error === undefined || error === null)
      return this.mayHaveActed({ ...verdict, delivery: 'not-sent' }) ? 'in-doubt' : 'permanent';

    const isRefusal = wasRefused(error);
    const record = this.failures.find(error);
    const mayPass = mayPassLater(verdict, verdict.isFinal === true || record?.isFinal === true);
    if (verdict.kind !== 'system' || !(isRefusal || mayPass)) return 'permanent';
    // A call that the error came out of has judged it already, and entered that in the ledger.
    const unjudged = record ? { ...verdict, delivery: 'not-sent' as const } : verdict;
    if (this.mayHaveActed(unjudged)) return 'in-doubt';
    return isRefusal ? 'refused' : 'transient';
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
