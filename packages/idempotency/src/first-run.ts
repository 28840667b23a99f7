import { setTimeout as sleep } from 'node:timers/promises';
import type { CallHandler } from '@nestjs/common';
import { concatWith, defer, EMPTY, finalize, Observable, ReplaySubject, throwError } from 'rxjs';
import { BusinessException, classify } from '../../core/src/index.js';
import { type Call, type RequestScope, runInScope } from '../../core/src/internal.js';
import type { FullVerdict } from '../../errors/src/internal.js';
import { hazardOfRepeating, isInDoubt } from '../../ledger/src/internal.js';
import { type FailureReporter, handleIn, type HandlerCall } from '../../nest/src/internal.js';
import { readInteger } from '../../platform/src/internal.js';
import { isFailure } from './keyed-http-request.js';
import type { ChainEnding, KeyedRequest } from './keyed-request.js';
import { NOT_REPLAYABLE, type StoredAnswer } from './storage/stored-answer.js';

const LOOK_EVERY_MS = 50;
const MAX_EARLY_VALUES = 1_000;
const MOST_LOOKS = 1_200;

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
  /** The request is a webhook or an event, whose sender repeats it until it is handled. */
  readonly isDelivery: boolean;
}

/** The run of a handler for the first request with a key, from outside all interceptors to the end of its work. */
export class FirstRun {
  /** The pipes and the other interceptors have let it through. */
  hasReachedHandler = false;
  /** Holds the work of the interceptors, the pipes and the handler. Guards and filters run outside it. */
  readonly scope: ReturnType<RequestScope['branch']>;
  private readonly answerTo: (ending: ChainEnding) => Promise<StoredAnswer>;
  /** The first values may come before Nest has subscribed. */
  private readonly client = new ReplaySubject<unknown>(MAX_EARLY_VALUES);
  private isLate = false;
  /** The handler gave a result, and set no error status. */
  private hasReturned = false;
  /** Gives whether the handler succeeded after an interceptor had given it up. */
  private work = Promise.resolve(false);

  constructor(
    private readonly request: KeyedRequest,
    private readonly call: HandlerCall,
    private readonly reporter: FailureReporter,
    private readonly settings: RunSettings,
  ) {
    this.scope = request.scope.branch();
    this.answerTo = request.record(settings.comparesUpload);
  }

  /** Goes on whatever becomes of the client, unless it gives a stream. `onAnswer` gets the promise of what to keep. */
  outside(
    next: CallHandler,
    onAnswer: (answer: Promise<StoredAnswer | undefined>) => void,
  ): Observable<unknown> {
    const client = this.client;
    const values: unknown[] = [];
    let end!: (ending: ChainEnding) => void;
    onAnswer(new Promise<ChainEnding>((resolve) => (end = resolve)).then((ending) => this.decide(ending)));
    const chain = handleIn(this.scope, next).subscribe({
      next(value) {
        values[Math.min(values.length, 1)] = value;
        client.next(value);
      },
      error: (error: unknown) => (end({ error }), this.failClient(error)),
      complete: () => (end({ values, isWhole: true, isLate: this.isLate }), client.complete()),
    });
    const leave = (): void => {
      if (values.length === 0) return;
      end({ values, isWhole: false, isLate: this.isLate });
      chain.unsubscribe();
    };
    return client.pipe(finalize(leave));
  }

  /** After a timeout of ours the client has its failure, while the app's interceptors wait for what the handler gives. */
  inside(next: CallHandler): Observable<unknown> {
    return new Observable((chain) => {
      let [call, late, hasGiven]: [Call?, { value: unknown }?, boolean?] = [];
      let end!: (wasGivenUp: boolean) => void;
      this.work = new Promise((resolve) => (end = resolve));
      const afterWork = (then: () => void): void =>
        call?.root.isRunning ? call.root.observe({ onEnd: then }) : then();
      const options = {
        idempotencyKey: this.settings.idempotencyKey,
        onLateResult: (value: unknown) => (late ??= { value }),
      };

      const complete = (hasReturned: boolean): void => {
        this.hasReturned = hasReturned;
        const wasGivenUp = chain.closed && !hasGiven;
        afterWork(() => end(wasGivenUp));
        chain.complete();
      };

      const handler = this.call
        .run(this.failingAtErrorStatus(next), options, (made) => (call = made))
        .subscribe({
          next: (value) => {
            this.hasReturned = true;
            hasGiven = !chain.closed;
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
        if (hasGiven && !handler.closed) setImmediate(() => (handler.unsubscribe(), end(false)));
      };
    });
  }

  private failingAtErrorStatus(next: CallHandler): CallHandler {
    if (!this.settings.isDelivery) return next;
    const ending = defer(() =>
      this.request.hasErrorStatus ? throwError(() => new ErrorStatusSet()) : EMPTY,
    );
    return { handle: () => next.handle().pipe(concatWith(ending)) };
  }

  /** A message's filters run inside this call. */
  private failClient(error: unknown): void {
    runInScope(this.request.scope, () => this.client.error(error));
  }

  /** What to keep, or nothing if the next request may run the handler again. */
  private async decide(ending: ChainEnding): Promise<StoredAnswer | undefined> {
    const [sent, wasGivenUp] = await Promise.all([this.answerTo(ending), this.work]);
    const answer = wasGivenUp ? NOT_REPLAYABLE : sent;
    const error = 'error' in ending && !wasGivenUp ? ending : undefined;
    const status = readInteger(answer, 'status') ?? 200;
    const verdict = error ? this.reporter.classifyError(error.error) : undefined;
    const isValidation =
      !this.hasReachedHandler || (error && this.reporter.answerTo(error.error).code === 'VALIDATION_ERROR');
    const hasFailed =
      isFailure(status) ||
      (verdict !== undefined && (verdict.kind !== 'business' || isValidation)) ||
      (this.settings.isDelivery && (verdict !== undefined || status >= 400));

    if (this.call.idempotent && (hasFailed || answer.kind === 'not-replayable')) return undefined;
    if (!hasFailed) return answer;
    // The part of a file that a parser has written is no work, and the client must be able to send it whole.
    if (!this.hasReachedHandler && this.request.isCutOff) return undefined;
    // What it left running, such as the rest of a `Promise.all`, may yet write.
    for (let looks = 0; looks < MOST_LOOKS && this.scope.ledger.stepInFlight; looks++)
      await sleep(LOOK_EVERY_MS, undefined, { ref: false });
    return this.didNothing(verdict) ? undefined : answer;
  }

  private didNothing(verdict: FullVerdict | undefined): boolean {
    const { ledger } = this.scope;
    // A bug does not say how far the work had got, nor does a bare status or an unknown error, so the ledger decides.
    const goesByLedger =
      verdict?.kind === 'programming' ||
      (!this.hasReachedHandler && verdict?.category === 'unrecognised') ||
      (this.settings.isDelivery && (!verdict || verdict.category === 'unrecognised'));
    if (goesByLedger) return !this.hasReturned && !isInDoubt(ledger);
    return !hazardOfRepeating(ledger, verdict ?? classify(undefined));
  }
}
