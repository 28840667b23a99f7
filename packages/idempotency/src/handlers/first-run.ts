import type { CallHandler } from '@nestjs/common';
import { concatWith, defer, EMPTY, finalize, Observable, ReplaySubject, throwError } from 'rxjs';
import { BusinessException, classify } from '../../../core/src/index.js';
import { type Call, type RequestScope, runInScope } from '../../../core/src/internal.js';
import type { FullVerdict } from '../../../errors/src/internal.js';
import { hazardOfRepeating, isInDoubt, waitForSteps } from '../../../ledger/src/internal.js';
import { type FailureReporter, handleIn, type HandlerCall } from '../../../nest/src/internal.js';
import { readInteger } from '../../../platform/src/internal.js';
import { type ChainOutcome, isRetryableStatus, type KeyedRequest } from '../requests/keyed-request.js';
import { NOT_REPLAYABLE, type StoredResponse } from '../storage/stored-response.js';

const MAX_EARLY_VALUES = 1_000;
const MAX_STEP_WAIT_MS = 60_000;

/** Ends the call of a handler that set an error status. A call that succeeds is assumed to have done something. */
class ErrorStatusSet extends BusinessException {
  constructor() {
    super('ERROR_STATUS_SET', 'The handler answered with an error status');
  }
}

interface RunSettings {
  /** The key that the handler's outgoing keys are derived from. */
  readonly idempotencyKey: string;
  readonly comparesUpload: boolean;
  /** Throws if the tenant is not the one for which the key was claimed. */
  readonly checkTenant: () => void;
  /** The request is a webhook or an event, whose sender repeats it until it is handled. */
  readonly isWebhookOrEvent: boolean;
}

/** The run of a handler for the first request with a key, from outside all interceptors to the end of its work. */
export class FirstRun {
  /** The pipes and the other interceptors have let the request through. */
  private hasReachedHandler = false;
  /** A note of `runOnce` shows that the key is another request's, which a stored refusal would lock out. */
  hasTakenOthersKey = false;
  /** Holds the work of the interceptors, the pipes and the handler. Guards and filters run outside it. */
  readonly scope: ReturnType<RequestScope['branch']>;
  private readonly responseFor: (outcome: ChainOutcome) => Promise<StoredResponse>;
  /** The first values may come before Nest has subscribed. */
  private readonly client = new ReplaySubject<unknown>(MAX_EARLY_VALUES);
  private isLate = false;
  /** The handler returned a result, and set no error status. */
  private hasReturned = false;
  /** Resolves when the handler's work ends: to true if it succeeded after an interceptor had stopped waiting. */
  private work = Promise.resolve(false);

  constructor(
    private readonly request: KeyedRequest,
    private readonly call: HandlerCall,
    private readonly reporter: FailureReporter,
    private readonly settings: RunSettings,
  ) {
    this.scope = request.scope.branch();
    this.responseFor = request.record(settings.comparesUpload);
  }

  /** Called as the handler is about to begin. */
  enterHandler(): void {
    this.settings.checkTenant();
    this.hasReachedHandler = true;
  }

  /** Runs all interceptors, even if the client leaves, unless the result is a stream. `onResponse` gets what to store. */
  runChain(
    next: CallHandler,
    onResponse: (response: Promise<StoredResponse | undefined>) => void,
  ): Observable<unknown> {
    const { client } = this;
    const values: unknown[] = [];
    let end!: (outcome: ChainOutcome) => void;
    const ended = new Promise<ChainOutcome>((resolve) => (end = resolve));
    onResponse(ended.then((outcome) => this.responseToStore(outcome)));
    const chain = handleIn(this.scope, next).subscribe({
      next(value) {
        values[Math.min(values.length, 1)] = value;
        client.next(value);
      },
      error: (error: unknown) => (end({ error }), this.failClient(error)),
      complete: () => (end({ values, isComplete: true, isLate: this.isLate }), client.complete()),
    });
    const onClientLeft = (): void => {
      if (values.length === 0) return;
      end({ values, isComplete: false, isLate: this.isLate });
      chain.unsubscribe();
    };
    return client.pipe(finalize(onClientLeft));
  }

  /** Runs the handler. After our timeout the client gets its error, while the app's interceptors wait for the late result. */
  runHandler(next: CallHandler): Observable<unknown> {
    return new Observable((chain) => {
      let call: Call | undefined;
      let late: { value: unknown } | undefined;
      let hasEmitted = false;
      let end!: (wasAbandoned: boolean) => void;
      this.work = new Promise((resolve) => (end = resolve));
      const afterWork = (then: () => void): void =>
        call?.root.isRunning ? call.root.observe({ onEnd: then }) : then();
      const options = {
        idempotencyKey: this.settings.idempotencyKey,
        onLateResult: (value: unknown) => (late ??= { value }),
      };

      const complete = (hasReturned: boolean): void => {
        this.hasReturned = hasReturned;
        const wasAbandoned = chain.closed && !hasEmitted;
        afterWork(() => end(wasAbandoned));
        chain.complete();
      };

      const handler = this.call
        .run(this.failingAtErrorStatus(next), options, (made) => (call = made))
        .subscribe({
          next: (value) => {
            this.hasReturned = true;
            hasEmitted = !chain.closed;
            chain.next(value);
          },
          complete: () => complete(true),
          error: (error: unknown) => {
            if (error instanceof ErrorStatusSet) return complete(false);
            if (call?.root.isRunning) {
              this.isLate = true;
              this.failClient(error);
            }
            afterWork(() => {
              end(late !== undefined && chain.closed);
              if (!late || !this.isLate) return chain.error(error);
              this.hasReturned = true;
              chain.next(late.value);
              chain.complete();
            });
          },
        });
      // An endless stream must stop with its reader.
      return () => {
        if (hasEmitted && !handler.closed) setImmediate(() => (handler.unsubscribe(), end(false)));
      };
    });
  }

  private failingAtErrorStatus(next: CallHandler): CallHandler {
    if (!this.settings.isWebhookOrEvent) return next;
    const outcome = defer(() =>
      this.request.hasErrorStatus ? throwError(() => new ErrorStatusSet()) : EMPTY,
    );
    return { handle: () => next.handle().pipe(concatWith(outcome)) };
  }

  /** A message's filters run inside this call. */
  private failClient(error: unknown): void {
    runInScope(this.request.scope, () => this.client.error(error));
  }

  /** Returns the response to store, or `undefined` if the next request may run the handler again. */
  private async responseToStore(outcome: ChainOutcome): Promise<StoredResponse | undefined> {
    const [sent, wasAbandoned] = await Promise.all([this.responseFor(outcome), this.work]);
    const response = wasAbandoned ? NOT_REPLAYABLE : sent;
    const error = 'error' in outcome && !wasAbandoned ? outcome : undefined;
    const status = readInteger(response, 'status') ?? 200;
    const verdict = error ? this.reporter.classifyError(error.error) : undefined;
    const isValidation =
      !this.hasReachedHandler || (error && this.reporter.answerTo(error.error).code === 'VALIDATION_ERROR');
    const hasFailed =
      this.hasTakenOthersKey ||
      isRetryableStatus(status) ||
      (verdict !== undefined && (verdict.kind !== 'business' || isValidation)) ||
      (this.settings.isWebhookOrEvent && (verdict !== undefined || status >= 400));

    if (this.call.idempotent && (hasFailed || response.kind === 'not-replayable')) return undefined;
    if (!hasFailed) return response;
    // A partial upload that a parser has written is no effect, and the client must be able to send the file again.
    if (!this.hasReachedHandler && this.request.isCutOff) return undefined;
    if (this.scope.ledger.stepInFlight) await waitForSteps(this.scope.ledger, MAX_STEP_WAIT_MS);
    return this.hadNoEffect(verdict) ? undefined : response;
  }

  private hadNoEffect(verdict: FullVerdict | undefined): boolean {
    const { ledger } = this.scope;
    // A bug does not say how far the work had got, nor does a bare status or an unknown error, so the ledger decides.
    const ledgerDecides =
      verdict?.kind === 'programming' ||
      (!this.hasReachedHandler && verdict?.category === 'unrecognised') ||
      (this.settings.isWebhookOrEvent && (!verdict || verdict.category === 'unrecognised'));
    if (ledgerDecides) return !this.hasReturned && !isInDoubt(ledger);
    return !hazardOfRepeating(ledger, verdict ?? classify(undefined));
  }
}
