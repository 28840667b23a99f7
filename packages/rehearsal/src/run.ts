import { setTimeout as sleep } from 'node:timers/promises';
import type { ResilienceEvent } from '../../core/src/index.js';
import type { Runtime } from '../../core/src/internal.js';
import { type ListedTimer, now, timers } from '../../platform/src/internal.js';
import type { ClientProtection } from '../../protection/src/internal.js';
import type { CallTracer } from './call-tracer.js';
import type { Crash } from './crashes.js';
import type { Fault, FaultInjector } from './fault-injector.js';
import { REQUEST_PATTERNS } from './protocols.js';
import { type RehearsedStep, signatureOf, Steps } from './steps.js';

const TICK_MS = 10;
/** Time is counted in ticks without activity, so that a busy machine does not pass for a hang. */
const QUIET_TICKS = 3;
/** A client may take a moment to learn that its server is down. */
const DOWN_TICKS = 25;
const SETTLE_TICKS = 300;
const MAX_EVENTS = 100;
/** No pause between the tries of a held connection is longer. */
const HOLD_PAUSE_MS = 250;
/** A client may be waiting to connect again after the run before. */
export const RECOVERY_PAUSES_MS = [0, 500, 2_000];

/** What all the runs of a rehearsal share. */
export interface RehearsalContext {
  readonly runtime: Runtime;
  /** Missing if the app does not have `protectClients`. */
  readonly protection: ClientProtection | undefined;
  readonly injector: FaultInjector;
  readonly tracer: CallTracer;
  readonly scenario: () => unknown;
  readonly patienceMs: number;
  /** The errors that would have ended the process. */
  readonly crashes: Crash[];
  isAllowed(address: string): boolean;
}

/** One fault to inject at one step. */
export interface FaultPlan {
  readonly fault: Fault;
  readonly step: RehearsedStep;
  /** The last earlier step that calls the same server. */
  readonly previous: RehearsedStep | undefined;
}

export type ScenarioResult = { readonly value: unknown } | { readonly error: unknown };

/** One run of the scenario, with one fault or none. */
export class Run {
  readonly steps = new Steps();
  readonly events: ResilienceEvent[] = [];
  /** Missing if the scenario did not end. */
  result: ScenarioResult | undefined;
  crashes: readonly Crash[] = [];
  appliedWrites: readonly RehearsedStep[] = [];
  faultWasInjected = false;
  /** Why the user's check of the data failed after this run. */
  checkFailure: string | undefined;
  /** The address that was not allowed, if the scenario called one. */
  forbiddenAddress: string | undefined;
  private hasFaultBegun = false;
  private isOver = false;
  private quietTicks = 0;
  /** The fault has blocked a call since a timeout last fired. */
  private isStuck = false;
  private readonly timers = new Set<ListedTimer>();

  constructor(
    private readonly context: RehearsalContext,
    private readonly plan: FaultPlan | undefined,
  ) {}

  async execute(): Promise<this> {
    const { runtime, injector, tracer, crashes } = this.context;
    const { plan } = this;
    runtime.reset();
    crashes.length = 0;
    const stopListening = runtime.events.subscribe<ResilienceEvent>((event) => {
      // protectClients acts on connections, which belong to no one run.
      const counts = event.type === 'protection' || (/^(retry|fallback)/.test(event.type) && tracer.isInRun);
      if (counts && this.events.length < MAX_EVENTS) this.events.push(event);
    });
    runtime.dependencies.observer = (call) => this.observe(call);
    timers.running = this.timers;
    let result: ScenarioResult | undefined;
    try {
      if (this.beginsEarly && !plan!.previous) {
        this.beginFault();
        await this.until(() => false, QUIET_TICKS);
      }
      void tracer.beginRun(this.context.scenario, { findsPlaces: !plan }).then(
        (value) => (result = { value }),
        (error: unknown) => (result = { error }),
      );
      await this.untilEnded(() => result !== undefined);
      this.result = result;
      // Calls that nobody awaits may still write, or fail.
      await this.until(
        () => this.isQuiet && this.steps.inFlight.every(({ isBlocked }) => isBlocked),
        SETTLE_TICKS,
      );
      while (this.steps.inFlight.length > 0 && this.isStuck && this.fireNextTimeout())
        await this.until(() => false, QUIET_TICKS);
      [this.crashes, this.appliedWrites] = [[...crashes], this.steps.appliedWrites];
    } finally {
      this.isOver = true;
      stopListening();
      injector.clear();
      this.quietTicks = 0;
      await this.until(
        () => this.isQuiet && result !== undefined && this.steps.inFlight.length === 0,
        SETTLE_TICKS,
      );
      runtime.dependencies.observer = timers.running = undefined;
      tracer.endRun();
    }
    return this;
  }

  /** A server that is down closed its connections before the call. An HTTP/2 stream is seen too late to hold it. */
  private get beginsEarly(): boolean {
    const { plan } = this;
    return plan?.fault === 'down' || (plan?.fault === 'hangs' && plan.step.call.remote.kind === 'http2');
  }

  private get isQuiet(): boolean {
    return this.quietTicks >= QUIET_TICKS;
  }

  private observe(call: RehearsedStep['call']): ((error: unknown) => void) | undefined {
    const { plan, context } = this;
    if (!call.isBackground && !context.isAllowed(call.remote.address)) {
      this.forbiddenAddress ??= call.remote.address;
      context.injector.begin({
        fault: 'down',
        address: call.remote.address,
        requestPattern: undefined,
        onFaultInjected: () => undefined,
      });
    }
    if (!context.tracer.isInRun && !this.isResend(call)) return undefined;
    const step = this.steps.add(call, context.tracer.place());
    if (!step) return undefined;
    this.quietTicks = 0;
    if (step.id === plan?.step.id) this.beginFault(step);
    step.isBlocked =
      this.hasFaultBegun &&
      !this.isOver &&
      plan!.fault !== 'answer lost' &&
      context.injector.isSameServer(call.remote.address, plan!.step.call.remote.address);
    if (step.isBlocked) this.faultWasInjected = this.isStuck = true;
    return (error) => {
      step.state = error === undefined || error === null ? 'done' : 'failed';
      this.quietTicks = 0;
      if (this.beginsEarly && step.id === plan!.previous?.id) this.beginFault();
    };
  }

  /** A client that sends an unanswered call again by itself does so from its connection's context. */
  private isResend(call: RehearsedStep['call']): boolean {
    const signature = signatureOf(call);
    return this.steps.inFlight.some(
      (step) => step.signature === signature && (step.isResponseLost || step.isBlocked),
    );
  }

  private beginFault(step?: RehearsedStep): void {
    if (this.hasFaultBegun || this.isOver) return;
    this.hasFaultBegun = true;
    const { fault } = this.plan!;
    const { remote } = this.plan!.step.call;
    const onFaultInjected = (): void => {
      this.faultWasInjected = true;
      if (fault === 'hangs') this.isStuck = true;
      if (fault === 'answer lost') step!.isResponseLost = true;
    };
    this.context.injector.begin({
      fault,
      address: remote.address,
      requestPattern: REQUEST_PATTERNS[remote.kind],
      onFaultInjected,
    });
  }

  /** When the fault blocks every call in flight, nothing can happen before the next timeout, so that is fired at once. */
  private async untilEnded(hasEnded: () => boolean): Promise<void> {
    const stuckTicks = this.plan?.fault === 'down' ? DOWN_TICKS : QUIET_TICKS;
    while (!hasEnded()) {
      await this.tick();
      this.skipHoldPauses();
      const { inFlight } = this.steps;
      const isHeld =
        this.isStuck &&
        inFlight.every(({ isBlocked }) => isBlocked) &&
        (inFlight.length > 0 || this.plan?.fault === 'hangs');
      if (isHeld && this.quietTicks >= stuckTicks && this.fireNextTimeout()) this.quietTicks = 0;
      if (this.quietTicks * TICK_MS < this.context.patienceMs) continue;
      if (!this.fireNextTimeout()) return;
      this.quietTicks -= stuckTicks;
    }
  }

  /** The server stays down for the whole run, so a held connection need not wait for it. */
  private skipHoldPauses(): void {
    if (!this.events.some((event) => event.type === 'protection' && event.action === 'held')) return;
    const next = this.nextTimer;
    if (!next || next.dueAt - now() > HOLD_PAUSE_MS) return;
    next.fire();
  }

  /** `protectClients` goes first if it would find the server frozen before the next timeout. */
  private fireNextTimeout(): boolean {
    const { plan, nextTimer } = this;
    const withinMs = nextTimer ? nextTimer.dueAt - now() : Infinity;
    const hasCut =
      plan?.fault === 'hangs' &&
      this.context.protection?.cutFrozenWaits(plan.step.call.remote.address, withinMs);
    if (!hasCut && !nextTimer) return false;
    this.isStuck = false;
    if (!hasCut) nextTimer!.fire();
    return true;
  }

  private get nextTimer(): ListedTimer | undefined {
    return [...this.timers].toSorted((a, b) => a.dueAt - b.dueAt)[0];
  }

  private async until(condition: () => boolean, maxTicks: number): Promise<void> {
    for (let ticks = 0; ticks < maxTicks && !condition(); ticks++) await this.tick();
  }

  private async tick(): Promise<void> {
    await sleep(TICK_MS);
    this.quietTicks += 1;
  }
}
