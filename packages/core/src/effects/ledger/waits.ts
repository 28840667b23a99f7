import { gapHazard, type Hazard, type StepName } from './hazard.js';
import { Yields } from './yields.js';

const yields = new Yields();
const NOTHING: readonly Hazard[] = [];

/** What one run of a method has waited for and sent, out of the watchers' sight, since its last watched step. */
export class Waits {
  private stepsUnderWay = 0;
  private mark = yields.mark();
  private latestStep: StepName | undefined;
  private hasGap = false;
  private send: Hazard | undefined;

  /** From here until `leave`, a wait is explained. */
  enter(): void {
    if (this.stepsUnderWay++ === 0 && yields.hasYieldedSince(this.mark)) this.hasGap = true;
  }

  leave(): void {
    if (--this.stepsUnderWay === 0) this.mark = yields.mark();
  }

  noteSend(send: Hazard): void {
    this.send ??= send;
  }

  /** Hands over what went unseen, now that `next` begins or, with none, the run ends. */
  takeUnseen(next: StepName | undefined): readonly Hazard[] {
    const { hasGap, send, latestStep } = this;
    this.latestStep = next;
    if (!hasGap && !send) return NOTHING;
    this.hasGap = false;
    this.send = undefined;
    return [hasGap ? gapHazard(latestStep, next) : undefined, send].filter((each) => each !== undefined);
  }
}
