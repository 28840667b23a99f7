import type { CallHandler } from '@nestjs/common';
import type { Observable } from 'rxjs';
import { ConfigurationError, ProgrammingException } from '../../../core/src/index.js';
import { type AppEvent, deriveKey, hashPayload, type Runtime } from '../../../core/src/internal.js';
import { read } from '../../../errors/src/internal.js';
import type { Handler, HandlerCall } from '../binding/handlers.js';
import type { FailureReporter } from '../errors/failure-reporter.js';
import { toText } from '../routes/caller-key.js';
import { FirstRun } from './first-run.js';
import { checked, type KeyName, missingKey } from './idempotency-key.js';
import type { IdempotentSettings } from './idempotent.options.js';
import { keyError } from './key-errors.js';
import type { KeyedRequest } from './keyed-request.js';
import type { Records } from './records.js';
import { decodeAnswer, type StoredAnswer } from './stored-answer.js';

const DAY_MS = 86_400_000;

const REFUSALS = {
  running: ['in-use', 'IDEMPOTENCY_KEY_IN_USE'],
  reused: ['reused', 'IDEMPOTENCY_KEY_REUSED'],
  abandoned: ['unknown', 'IDEMPOTENCY_OUTCOME_UNKNOWN'],
  unknown: ['unknown', 'IDEMPOTENCY_OUTCOME_UNKNOWN'],
  full: ['too-many', 'IDEMPOTENCY_TOO_MANY_KEYS'],
} as const;

type KeyOutcome = Extract<AppEvent, { type: 'idempotency' }>['outcome'];

export interface IdempotencyServices {
  readonly runtime: Runtime;
  readonly records: Records;
  readonly reporter: FailureReporter;
}

/** One handler with `@Idempotent`: it finds a request's key, and then runs the handler or answers from the record. */
export class IdempotentHandler {
  private readonly place: string;

  constructor(
    readonly handler: Handler,
    private readonly settings: IdempotentSettings,
    private readonly call: HandlerCall,
    private readonly services: IdempotencyServices,
  ) {
    this.place = `@Idempotent on ${handler.name}`;
  }

  async handle(
    request: KeyedRequest,
    next: CallHandler,
    onRun: (run: FirstRun) => void,
  ): Promise<Observable<unknown>> {
    const { records, reporter } = this.services;
    const key = this.keyOf(request);
    if (key === undefined) return next.handle();

    const { fingerprint, keepFor = DAY_MS } = this.settings;
    const name = { operation: this.handler.name, key, scope: this.scopeOf(request) };
    const claim = records.claimFor(name, {
      fingerprint: hashPayload(fingerprint ? await fingerprint(...request.args) : request.content()),
      keepMs: Math.ceil(keepFor),
      mayTakeOver: this.call.idempotent,
    });
    const found = await records.claim(claim);
    if (found.state === 'done') return this.replay(request, decodeAnswer(found.answer));
    if (found.state !== 'claimed') throw this.refusal(request, found.state, name);

    const run = new FirstRun(request, !fingerprint, this.call, deriveKey(claim.key), reporter);
    onRun(run);
    return run.outside(next, (answer) => records.hold(claim, answer));
  }

  private keyOf(request: KeyedRequest): string | undefined {
    const { key: find, required } = this.settings;
    const found = find ? this.textFrom('key', find(...request.args)) : request.key();
    if (found === undefined && required) throw missingKey();
    return found === undefined ? undefined : find ? checked(found) : found;
  }

  private scopeOf(request: KeyedRequest): string | undefined {
    const { scope, key } = this.settings;
    if (scope === false || (!scope && (key || request.isEvent))) return undefined;
    const user = this.textFrom('scope', scope ? scope(...request.args) : request.user());
    if (user) return user;
    throw new ConfigurationError(
      `${this.place}: the request has no user, so one caller could be given the answer of another; ` +
        'set scope to a function that names the caller, or to false if all callers share their keys.',
    );
  }

  private textFrom(option: string, value: unknown): string | undefined {
    if (typeof read(value, 'then') !== 'function') return toText(value);
    throw new ProgrammingException(
      `${this.place}: ${option} returned a promise; it must return a string, synchronously.`,
    );
  }

  private async replay(request: KeyedRequest, answer: StoredAnswer): Promise<Observable<unknown>> {
    let outcome: KeyOutcome = answer.kind === 'not-replayable' ? 'not-replayable' : 'replayed';
    try {
      return await request.replay(answer);
    } catch (error) {
      if (answer.kind === 'http') outcome = 'reused';
      throw error;
    } finally {
      this.emit(request, outcome);
    }
  }

  private refusal(request: KeyedRequest, state: keyof typeof REFUSALS, { key, scope }: KeyName): Error {
    const [outcome, code] = REFUSALS[state];
    const error = keyError(code);
    this.emit(request, outcome);
    if (state === 'abandoned')
      this.services.reporter.alert(
        error,
        `${this.handler.name} with ${JSON.stringify({ key, scope })}, whose process died,`,
      );
    return error;
  }

  private emit({ scope }: KeyedRequest, outcome: KeyOutcome): void {
    const { name } = this.handler;
    this.services.runtime.events.emit<AppEvent>({
      type: 'idempotency',
      outcome,
      policy: name,
      operation: name,
      requestId: scope.id,
    });
  }
}
