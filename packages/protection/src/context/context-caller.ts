import { AsyncResource } from 'node:async_hooks';
import {
  type Attempt,
  attemptIn,
  callerIn,
  FAILS_FAST,
  hasWritten,
  kindOf,
  type RequestContext,
  type Runtime,
  type Scope,
  signalIncident,
} from '../../../core/src/internal.js';
import { dependencyList, type FailedStep, type Ledger, Step } from '../../../ledger/src/internal.js';
import { now, read, readText, type Stop } from '../../../platform/src/internal.js';
import type { Caller, ProtectionEvent } from '../rules/caller.js';
import type { HealthChecks } from './health-checks.js';

const PAUSE = { seen: 'a wait for a server to come back' };
const FROZEN_WAIT = { seen: 'a wait for a frozen server' };

/** What a caller needs of the process's protection. */
export interface CallerHost {
  readonly healthChecks: HealthChecks;
  /** The app that serves this request, or all apps if that is not known. */
  runtimesOf(request: RequestContext | undefined): readonly Runtime[];
}

/** The request behind detached work too, which `createFetch` is. */
export const wholeRequestOf = (scope: Scope | undefined): RequestContext | undefined =>
  scope?.request?.origin ?? scope?.request;

/** Reads what the rules ask from the async context in which the app called its client. */
export class ContextCaller implements Caller {
  private readonly resource = new AsyncResource('BreakwaterCall');

  constructor(
    private readonly scope: Scope | undefined,
    private readonly host: CallerHost,
    /** A step that had failed before this call began. */
    private readonly earlierFailure: FailedStep | undefined,
  ) {}

  get request(): RequestContext | undefined {
    return wholeRequestOf(this.scope);
  }

  get owner(): Ledger | undefined {
    return (this.scope?.ledger ?? this.attempt?.ledger ?? this.request?.ledger)?.outermost;
  }

  get mayWait(): boolean {
    const { attempt, request } = this;
    if (attempt && (attempt.aborted || attempt.isOptional || attempt.findNote(FAILS_FAST))) return false;
    // A branch that outlives its failed transaction would commit alone once the server is back.
    if (this.owner?.hasFailedInTransaction) return false;
    return !request || !this.host.healthChecks.has(request);
  }

  get timeLeftMs(): number {
    const requestsMs = this.scope?.request?.deadline?.leftMs ?? Infinity;
    return Math.min((this.attempt?.deadline ?? Infinity) - now(), requestsMs);
  }

  get isRetrying(): boolean {
    return this.attempt?.find(({ number }) => number > 1 || undefined) === true;
  }

  get mayBeCut(): boolean {
    const { attempt, scope } = this;
    const request = scope?.request;
    // Detached work and a shared run have a request with no ledger, since they are not that request's alone.
    const ledger = request?.isAwaited ? request.ledger : undefined;
    if (!ledger || ledger.hasBegunWrite || hasWritten(ledger)) return false;
    const hasTransaction =
      scope?.context.transactions ?? attempt?.transactions ?? read(request, 'transactions');
    return !hasTransaction && !attempt?.call.callersTransactions.isOpen;
  }

  get mayFailAtAbort(): boolean {
    // Inside a client, as in Prisma's batches, one wait may serve the calls of several requests.
    if (this.scope?.enclosing && !this.scope.marker?.servesOneStep?.()) return false;
    const hasWrittenPart = ({ aborted, ledger }: Attempt): true | undefined =>
      (aborted && ledger.hasSeenWrite) || undefined;
    return this.attempt?.find(hasWrittenPart) === undefined;
  }

  onAbort(listener: (reason: unknown) => void): Stop | undefined {
    const { attempt } = this;
    // What a method does after its abort is its clean-up.
    if (!attempt || attempt.aborted) return undefined;
    attempt.onAbort(listener);
    return () => attempt.offAbort(listener);
  }

  notePause(): (triesAgain: boolean) => void {
    const ledger = this.scope?.ledger;
    const step = ledger && new Step(ledger, PAUSE, 'connecting');
    return (triesAgain) => {
      if (triesAgain && !this.earlierFailure) ledger?.forgetFailedStep();
      step?.end();
    };
  }

  noteCut(error: unknown): void {
    const { scope, request } = this;
    if (scope?.ledger) new Step(scope.ledger, FROZEN_WAIT, 'connecting').finish(error);
    const operation = this.operation ?? readText(request, 'label') ?? 'a request';
    const source = { operation, requestId: request?.id, scopeKind: kindOf(scope) ?? 'handler' };
    this.host.runtimesOf(request)[0]?.unawaitedFailures.expect(error, source);
  }

  emit(event: ProtectionEvent): void {
    dependencyList.noteProtection(event.address, event.action);
    const { request } = this;
    const source = {
      policy: event.address,
      operation: this.operation ?? event.address,
      requestId: request?.id,
    };
    this.run(() => {
      for (const runtime of this.host.runtimesOf(request)) {
        signalIncident(runtime, event);
        runtime.events.emit({ ...event, ...source });
      }
    });
  }

  run(work: () => void): void {
    this.resource.runInAsyncScope(work);
  }

  /** The running guarded method that made the call, even from inside a client's own code. */
  private get attempt(): Attempt | undefined {
    const attempt = attemptIn(this.scope) ?? (this.scope?.enclosing?.deref() as Attempt | undefined);
    return attempt?.isRunning ? attempt : undefined;
  }

  private get operation(): string | undefined {
    const caller = callerIn(this.scope);
    return typeof caller === 'string' ? caller : undefined;
  }
}
