import { now, Queue, startTimer, type Stop } from '../../../platform/src/internal.js';
import { isSilence } from './failures.js';

// Time is counted in timer ticks, so that a blocked event loop uses up one tick and does not look like a freeze.
// The times in these comments are for the default of 5 s.
const TICKS_TO_FREEZE = 20;
/** A probe is sent after 1 s of silence, and after up to 4 s while probes are being answered. */
const FIRST_PROBE_TICKS = 4;
const MAX_PROBE_TICKS = 16;
/** A probe has 2 s for its answer. */
const PROBE_ANSWER_TICKS = 8;
/** An unanswered probe is closed after 5 s. Each next one is kept for longer, up to a minute. */
const MAX_PROBE_LIFE_TICKS = 240;
/** After a longer tick, its time is too rough to stand in for the clock. */
const MAX_ROUGH_TIME_MS = 250;

/** A call that waits for the server. */
export interface FreezableWait {
  readonly request: object;
  readonly mayBeCut: boolean;
  probe(onEnd: (error?: unknown) => void): Stop;
  cutAsFrozen(): void;
}

/** A read that becomes a `FreezableWait` only if it is still unanswered at the next tick. */
export interface DeferredWait {
  /** Its index in the detector's list, or -1. */
  position: number;
  beginWait(): void;
}

interface Entry {
  readonly wait: FreezableWait;
  /** The tick before which it began. */
  readonly beganAt: number;
  leave: Stop | undefined;
}

interface Probe {
  readonly expiresAt: number;
  close?: Stop;
}

/** The time in which a server has answered neither a probe nor a call. */
interface Silence {
  readonly firstProbedAt: number;
  /** These have waited the whole time once, so that their further waits do not add up. */
  readonly cutRequests: WeakSet<object>;
}

/** Tells a frozen server from a slow statement, and fails the waits for a frozen one. Without calls it has no timer. */
export class FreezeDetector {
  /** The time of the latest tick, while the timer runs. It spares each call a look at the clock. */
  roughTime: number | undefined;
  private ticks = 0;
  private answeredAt = 0;
  private probeAfter = FIRST_PROBE_TICKS;
  private probe: Probe | undefined;
  private silence: Silence | undefined;
  private stopTimer: Stop | undefined;
  /** Not a `Map`, whose outgrown tables would keep finished requests from being collected young. */
  private readonly waits = new Queue<Entry>();
  private readonly deferred: DeferredWait[] = [];
  /** A read was deferred since the last tick. More are likely, so the timer is kept for them. */
  private isBusy = false;

  constructor(
    private readonly frozenAfterMs: () => number,
    /** Runs the detector's own work outside the context of any caller. */
    private readonly outsideCallers: (work: () => void) => void,
  ) {}

  /** Returns what ends the wait. The timer then ends at its next tick, which is cheaper than a new one for each call. */
  add(wait: FreezableWait): Stop | undefined {
    const isTicking = this.stopTimer !== undefined;
    if (!isTicking && this.frozenAfterMs() === Infinity) return undefined;
    const entry: Entry = { wait, beganAt: this.ticks + (isTicking ? 1 : 0), leave: undefined };
    entry.leave = this.waits.add(entry);
    if (!isTicking) this.outsideCallers(() => this.scheduleTick());
    return entry.leave;
  }

  /** Waits are timed from the next tick anyway, so this changes no timing. */
  defer(wait: DeferredWait): void {
    this.isBusy = this.stopTimer !== undefined;
    if (this.isBusy) wait.position = this.deferred.push(wait) - 1;
    else if (this.frozenAfterMs() !== Infinity) wait.beginWait();
  }

  cancel(wait: DeferredWait): void {
    if (wait.position < 0) return;
    const last = this.deferred.pop()!;
    if (last !== wait) this.deferred[(last.position = wait.position)] = last;
    wait.position = -1;
  }

  /** An open probe is left to finish, since MySQL blocks a host that breaks off many logins. */
  noteAnswer(): void {
    this.answeredAt = this.ticks;
    this.probeAfter = FIRST_PROBE_TICKS;
    this.silence = undefined;
  }

  /** For a rehearsal, whose server is known to be frozen: lets the whole limit pass now. Returns whether that cut a wait. */
  skipAhead(): boolean {
    this.outsideCallers(() => this.beginDeferredWaits());
    const { length } = this.waits;
    for (let skipped = 0; skipped <= TICKS_TO_FREEZE && this.stopTimer; skipped++) {
      this.stopTimer();
      this.outsideCallers(() => this.tick());
    }
    return this.waits.length < length;
  }

  stop(): void {
    this.stopTimer?.();
    this.stopTimer = this.roughTime = undefined;
    this.isBusy = false;
    for (const entry of this.waits.toArray()) entry.leave?.();
    for (const wait of this.deferred.splice(0)) wait.position = -1;
    this.closeProbe();
    this.noteAnswer();
  }

  private scheduleTick(): void {
    const tickMs = this.frozenAfterMs() / TICKS_TO_FREEZE;
    this.roughTime = tickMs <= MAX_ROUGH_TIME_MS ? now() : undefined;
    this.stopTimer = startTimer(tickMs, () => this.tick(), false);
  }

  private beginDeferredWaits(): void {
    for (const wait of this.deferred.splice(0)) {
      wait.position = -1;
      wait.beginWait();
    }
  }

  private tick(): void {
    this.beginDeferredWaits();
    this.ticks += 1;
    if (this.probe && this.ticks >= this.probe.expiresAt) this.closeProbe();
    const isIdle = this.waits.length === 0 && !this.probe;
    if ((isIdle && !this.isBusy) || this.frozenAfterMs() === Infinity) return this.stop();
    this.isBusy = false;
    this.scheduleTick();
    if (isIdle) return this.noteAnswer();
    if (!this.probe && this.ticks - this.answeredAt >= this.probeAfter) this.probeForOldestWait();
    const { silence } = this;
    if (silence && this.ticks - silence.firstProbedAt >= PROBE_ANSWER_TICKS) this.cutOverdueWaits(silence);
  }

  private probeForOldestWait(): void {
    for (const { wait, beganAt } of this.waits.toArray()) {
      if (!this.silence && this.ticks - beganAt < FIRST_PROBE_TICKS) return;
      if (wait.mayBeCut) return this.sendProbe(wait);
    }
    // With no probe out, nothing would show that the server is back.
    this.silence = undefined;
  }

  private sendProbe(wait: FreezableWait): void {
    const { ticks } = this;
    const { firstProbedAt } = (this.silence ??= { firstProbedAt: ticks, cutRequests: new WeakSet() });
    const lifeTicks = Math.min(ticks - firstProbedAt + TICKS_TO_FREEZE, MAX_PROBE_LIFE_TICKS);
    const probe: Probe = (this.probe = { expiresAt: ticks + lifeTicks });
    const onEnd = (error?: unknown): void => {
      if (this.probe !== probe || isSilence(error)) return;
      const probeAfter = Math.min(this.probeAfter * 2, MAX_PROBE_TICKS);
      this.closeProbe();
      this.noteAnswer();
      this.probeAfter = probeAfter;
    };
    try {
      probe.close = wait.probe(onEnd);
      if (this.probe !== probe) probe.close();
    } catch {
      // A probe that cannot be sent proves nothing.
      onEnd();
    }
  }

  private closeProbe(): void {
    const { probe } = this;
    this.probe = undefined;
    probe?.close?.();
  }

  private cutOverdueWaits({ cutRequests }: Silence): void {
    for (const entry of this.waits.toArray()) {
      const { wait, beganAt } = entry;
      const isOverdue = this.ticks - beganAt >= TICKS_TO_FREEZE || cutRequests.has(wait.request);
      if (!isOverdue || !wait.mayBeCut) continue;
      cutRequests.add(wait.request);
      entry.leave?.();
      wait.cutAsFrozen();
    }
  }
}
