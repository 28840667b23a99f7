// Mail, gRPC and files have no watcher, but whoever waits for them lets the event loop turn.
import { performance } from 'node:perf_hooks';

const timing = performance.nodeTiming;
const currentTurn = (): number => timing.uvMetricsInfo.loopCount;

/** Notices when one run of a method waits for something that no watcher saw. */
export class Waits {
  /** It had such a wait at some time, whether or not that was then forgotten. */
  hasEverWaited = false;
  private turn = currentTurn();
  /** The watched things that the method may be waiting for. */
  private explanations = 0;
  private waited = false;
  private isNextExcused = false;

  get hasWaited(): boolean {
    if (this.explanations === 0 && !this.isNextExcused) this.waited ||= currentTurn() !== this.turn;
    return this.waited;
  }

  /** From here until `leave`, a wait is explained. */
  enter(): void {
    this.waited = this.hasWaited;
    this.hasEverWaited ||= this.waited;
    this.isNextExcused = false;
    this.explanations += 1;
  }

  leave(): void {
    if (--this.explanations === 0) this.turn = currentTurn();
  }

  /** The wait so far was for a watched driver's connection, or has been written down. */
  forget(): void {
    this.waited = false;
  }

  /** A compressed answer is inflated on another thread, after its last byte has come. */
  excuseNext(): void {
    this.isNextExcused = true;
  }
}
