import { setTimeout as sleep } from 'node:timers/promises';
import type { ResilienceEvent } from '../../core/src/index.js';
import { RootScope, runInScope, type Runtime } from '../../core/src/internal.js';
import { type ListedTimer, timers } from '../../platform/src/internal.js';
import { CARRIES_WORK } from './protocols.js';
import { type RehearsedStep, signatureOf, Steps } from './steps.js';
import type { Fault, Wire } from './wire.js';

const TICK_MS = 10;
/** Time is counted in ticks with nothing new, so that a busy machine does not pass for a hang. */
const QUIET_TICKS = 3;
/** A client may take a moment to learn that its server is down. */
const DOWN_TICKS = 25;
const SETTLE_TICKS = 300;
const MAX_NOTES = 100;

/** What all the runs of a rehearsal share. */
export interface Setting {
  readonly runtime: Runtime;
  readonly wire: Wire;
  readonly scenario: () => unknown;
  readonly patienceMs: number;
  /** The errors that would have ended the process. */
  readonly crashes: unknown[];
  isAllowed(address: string): boolean;
}

export interface Plan {
  readonly fault: Fault;
  readonly step: RehearsedStep;
  /** The step before it that calls the same server. */
  readonly after: RehearsedStep | undefined;
}

export type Ending = { readonly value: unknown } | { readonly error: unknown };

/** One run of the scenario, with one fault or none. */
export class Run {
  readonly steps = new Steps();
  readonly events: ResilienceEvent[] = [];
  /** Missing if the scenario did not end. */
  ending: Ending | undefined;
  crashes: readonly unknown[] = [];
  stood: readonly RehearsedStep[] = [];
  hasBitten = false;
  /** The address that was not allowed, if the scenario called one. */
  forbidden: string | undefined;
  private isFaulty = false;
  private isOver = false;
  private quietTicks = 0;
  /** Something has begun to wait in vain since a limit last fired. */
  private isStuck = false;
  private readonly timers = new Set<ListedTimer>();

  constructor(
    private readonly setting: Setting,
    private readonly plan: Plan | undefined,
  ) {}

  async play(): Promise<this> {
    const { runtime, wire, crashes } = this.setting;
    const { plan } = this;
    runtime.reset();
    crashes.length = 0;
    const stopListening = runtime.events.subscribe<ResilienceEvent>((event) => {
      if (/^(retry|fallback)/.test(event.type) && this.events.length < MAX_NOTES) this.events.push(event);
    });
    runtime.dependencies.observer = (call) => this.observe(call);
    timers.running = this.timers;
    let ending: Ending | undefined;
    try {
      if (this.beginsEarly && !plan!.after) {
        this.beginFault();
        await this.until(() => false, QUIET_TICKS);
      }
      void runInScope(new RootScope(), async () => this.setting.scenario()).then(
        (value) => (ending = { value }),
        (error: unknown) => (ending = { error }),
      );
      await this.untilEnded(() => ending !== undefined);
      this.ending = ending;
      // What nobody awaits may still write, or fail.
      await this.until(
        () => this.isQuiet && this.steps.inFlight.every(({ isBlocked }) => isBlocked),
        SETTLE_TICKS,
      );
      while (this.steps.inFlight.length > 0 && this.isStuck && this.fireLimit())
        await this.until(() => false, QUIET_TICKS);
      [this.crashes, this.stood] = [[...crashes], this.steps.stood];
    } finally {
      this.isOver = true;
      stopListening();
      wire.heal();
      this.quietTicks = 0;
      await this.until(
        () => this.isQuiet && ending !== undefined && this.steps.inFlight.length === 0,
        SETTLE_TICKS,
      );
      runtime.dependencies.observer = timers.running = undefined;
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
    const { plan, setting } = this;
    // A client that sends a call again by itself does so from its own context.
    if (call.isBackground && signatureOf(call) !== plan?.step.signature) return undefined;
    if (!setting.isAllowed(call.remote.address)) {
      this.forbidden ??= call.remote.address;
      setting.wire.begin({
        fault: 'down',
        address: call.remote.address,
        carriesWork: undefined,
        onBite: () => undefined,
      });
    }
    const step = this.steps.add(call);
    if (!step) return undefined;
    this.quietTicks = 0;
    if (step.id === plan?.step.id) this.beginFault(step);
    step.isBlocked =
      this.isFaulty &&
      !this.isOver &&
      plan!.fault !== 'answer lost' &&
      setting.wire.isSame(call.remote.address, plan!.step.call.remote.address);
    if (step.isBlocked) this.hasBitten = this.isStuck = true;
    return (error) => {
      step.state = error === undefined || error === null ? 'done' : 'failed';
      this.quietTicks = 0;
      if (this.beginsEarly && step.id === plan!.after?.id) this.beginFault();
    };
  }

  private beginFault(step?: RehearsedStep): void {
    if (this.isFaulty || this.isOver) return;
    this.isFaulty = true;
    const {
      fault,
      step: {
        call: { remote },
      },
    } = this.plan!;
    const onBite = (): void => {
      this.hasBitten = true;
      if (fault === 'hangs') this.isStuck = true;
      if (fault === 'answer lost') step!.isAnswerLost = true;
    };
    this.setting.wire.begin({
      fault,
      address: remote.address,
      carriesWork: CARRIES_WORK[remote.kind],
      onBite,
    });
  }

  /** While only calls that the fault holds are waiting, nothing can happen before our next limit, so that fires now. */
  private async untilEnded(hasEnded: () => boolean): Promise<void> {
    const stuckTicks = this.plan?.fault === 'down' ? DOWN_TICKS : QUIET_TICKS;
    while (!hasEnded()) {
      await this.tick();
      const { inFlight } = this.steps;
      const isHeld =
        this.isStuck &&
        inFlight.every(({ isBlocked }) => isBlocked) &&
        (inFlight.length > 0 || this.plan?.fault === 'hangs');
      if (isHeld && this.quietTicks >= stuckTicks && this.fireLimit()) this.quietTicks = 0;
      if (this.quietTicks * TICK_MS < this.setting.patienceMs) continue;
      if (!this.fireLimit()) return;
      this.quietTicks -= stuckTicks;
    }
  }

  private fireLimit(): boolean {
    const [next] = [...this.timers].toSorted((a, b) => a.dueAt - b.dueAt);
    if (next) this.isStuck = false;
    next?.fire();
    return next !== undefined;
  }

  private async until(isSo: () => boolean, mostTicks: number): Promise<void> {
    for (let ticks = 0; ticks < mostTicks && !isSo(); ticks++) await this.tick();
  }

  private async tick(): Promise<void> {
    await sleep(TICK_MS);
    this.quietTicks += 1;
  }
}
