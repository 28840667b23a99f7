import {
  type Attempt,
  type Call,
  currentScope,
  type IncidentSignal,
  type RequestContext,
} from '../../../core/src/internal.js';
import type { WatchedFailure } from '../../../ledger/src/internal.js';
import { type FeatureContext, HttpExchange } from '../../../nest/src/internal.js';
import type { OutageLog } from '../records/outage-log.js';
import { AffectedWork, type Encounter, type Rescue } from './affected-work.js';
import { FaultFinder } from './fault-finder.js';

const RESCUES = { held: 'hold', resent: 'retry', cut: undefined } as const;

type Signal<Type> = IncidentSignal & { readonly type: Type };

/** Detached work belongs to the request that began it. */
const wholeOf = (request: RequestContext | undefined): RequestContext | undefined =>
  request?.origin ?? request;

/** Enters each failure of a dependency in its outage, with what became of the work that met it. */
export class Recorder {
  private readonly faults: FaultFinder;
  /** By request or, where there is none, by the outermost call. */
  private readonly affected = new WeakMap<object, AffectedWork>();
  private readonly encounters = new WeakMap<Call, Encounter>();

  /** A call that is deferred outside any request has only its name to be found by. */
  private latestFailed: { readonly operation: string; readonly work: AffectedWork } | undefined;

  constructor(
    private readonly app: FeatureContext,
    private readonly log: OutageLog,
  ) {
    this.faults = new FaultFinder(app.runtime);
  }

  /** A failure that the app copes with by itself hurts nobody, so this only marks the request. */
  onWatchedFailure(failure: WatchedFailure): void {
    const fault = this.faults.ofWatched(failure);
    const request = wholeOf((failure.sender as RequestContext | undefined) ?? currentScope()?.request);
    if (fault && request && this.isOwn(request)) this.workOf(request).suspectFault(fault);
  }

  onSignal(signal: IncidentSignal): void {
    switch (signal.type) {
      case 'run-failed':
        return this.onFailedRun(signal.attempt, signal.error);
      case 'call-failed':
        return this.onFailedCall(signal.call, signal.error);
      case 'fallback':
        return this.setRescue(signal.call, 'fallback');
      case 'protection':
        return this.onProtection(signal);
      case 'server-error':
        return this.onServerError(signal);
      default:
        return this.onFollowUp(signal);
    }
  }

  private onFailedRun({ call, aborted, elapsedMs }: Attempt, error: unknown): void {
    if (aborted && (aborted.cause !== 'timeout' || aborted.isInherited)) return;
    // If no retry follows, the call's own failure takes this back.
    this.enter(call, error, elapsedMs, 'retry');
  }

  private onFailedCall(call: Call, error: unknown): void {
    const isEntered = this.encounters.has(call) && this.faults.known(error) !== undefined;
    if (!isEntered && !call.root.aborted) this.enter(call, error, call.elapsedMs, undefined);
    this.setRescue(call, undefined);
    const encounter = this.encounters.get(call);
    if (!encounter) return;
    const work = this.workOf(call.request, call);
    if (!call.request) this.latestFailed = { operation: call.operation.name, work };
    const isInDoubt = call.delivery === 'unknown' && !call.passedOn && mayHaveWritten(call);
    // The queue decides what becomes of a job's doubt.
    if (isInDoubt && work.ticket === undefined)
      work.leaveDoubt(encounter, call.operation.name, call.operation.policy);
  }

  private enter(call: Call, error: unknown, elapsedMs: number, rescue: Rescue | undefined): void {
    if (call.operation.isSilent) return;
    const suspect = call.request && this.affected.get(wholeOf(call.request)!)?.suspect;
    const fault = this.faults.ofCall(call, error, elapsedMs, suspect);
    if (!fault) return;
    const work = this.workOf(call.request, call);
    const encounter = work.meet(fault, rescue);
    this.encounters.set(call, encounter);
    const { options, operation } = call.outermost;
    const ticket = options?.noteOwner?.job?.ticket;
    if (ticket === undefined) return;
    work.ticket = ticket;
    work.leave(encounter, { kind: 'waitingJob', operation: operation.name, ticket });
  }

  private setRescue(call: Call, rescue: Rescue | undefined): void {
    const encounter = this.encounters.get(call);
    if (encounter) this.workOf(call.request, call).setRescue(encounter, rescue);
  }

  private onProtection({ action, address, code }: Signal<'protection'>): void {
    const request = wholeOf(currentScope()?.request);
    if (action === 'dropped' || action === 'reclaimed' || !this.isOwn(request)) return;
    const work = this.workOf(request);
    const cause =
      work.suspect?.address === address ? work.suspect.cause : Number(code) || (code ?? 'No answer');
    work.meet({ address, cause, since: Date.now() }, RESCUES[action]);
  }

  private onServerError({ request, operation, error }: Signal<'server-error'>): void {
    const work = request && this.affected.get(wholeOf(request)!);
    const fault = this.faults.known(error) ?? (work ? undefined : this.faults.guess(error));
    if (!fault && this.app.runtime.classify(error).kind === 'programming') work?.failWithBug(operation);
    else if (work || fault) this.workOf(request).fail(operation, fault);
  }

  private onFollowUp(signal: Signal<'queued' | 'compensated' | 'compensation-failed'>): void {
    const request = wholeOf(currentScope()?.request);
    const isDeferred = signal.type === 'queued' && this.latestFailed?.operation === signal.operation;
    const work = request ? this.affected.get(request) : isDeferred ? this.latestFailed?.work : undefined;
    if (!work) return;
    if (signal.type === 'compensated') return work.resolveDoubt(signal.tool);
    if (signal.type === 'compensation-failed')
      return void work.leave(work.latest, { ...signal, kind: 'failedCompensation', ticket: work.ticket });
    work.resolveDoubt(signal.operation);
    work.leave(work.unsaved, { ...signal, kind: 'waitingJob' });
  }

  private workOf(part: RequestContext | undefined, call?: Call): AffectedWork {
    const request = wholeOf(part);
    const key = request ?? call?.outermost ?? {};
    if (!this.affected.has(key)) this.affected.set(key, new AffectedWork(request, this.log));
    return this.affected.get(key)!;
  }

  /** The watchers are the process's, which may run several apps. */
  private isOwn(request: RequestContext | undefined): boolean {
    return !(request instanceof HttpExchange) || request.app === this.app;
  }
}

const mayHaveWritten = ({ root, operation }: Call): boolean =>
  root.ledger.hasSeenWrite || (!operation.runtime.watchers && !operation.idempotent);
