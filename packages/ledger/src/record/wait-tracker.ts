import { EventLoopYields } from './event-loop-yields.js';
import { gapHazard, type Hazard, type StepName } from './hazard.js';

const yields = new EventLoopYields();
const NOTHING: readonly Hazard[] = [];

/** The code that runs between two yields to the event loop. */
export interface Turn {
  /** One of the run's own steps ended or gave data in it, so we know what the method had waited for. */
  isExplained: boolean;
  /** No step at all was under way before it. */
  readonly followsGap?: boolean;
  /** Called if the turn ends unexplained. A watcher may begin one step just before it ends another. */
  onUnexplained?: () => void;
}

export const EXPLAINED_TURN: Turn = { isExplained: true };

/**
 * What one run of a method has waited for and sent, out of the watchers' sight, since its last watched step.
 * A wait with no step under way is a gap. Beside a step, it shows when the method goes on in an unexplained turn.
 */
export class WaitTracker {
  /** How many `effect` steps are under way. Each answers for the waits inside it. */
  openEffects = 0;
  private stepsUnderWay = 0;
  private mark = yields.mark();
  private turn = EXPLAINED_TURN;
  private isStopped = false;
  private latestStep: StepName | undefined;
  private hasGap = false;
  private branchWithGap: StepName | undefined;
  private send: Hazard | undefined;

  currentTurn(): Turn {
    if (this.isStopped || !yields.hasYieldedSince(this.mark)) return this.turn;
    this.endTurn();
    this.mark = yields.mark();
    const isGap = this.stepsUnderWay === 0;
    this.hasGap ||= isGap;
    // A wait that is noted as a gap must not be noted a second time.
    return (this.turn = { isExplained: isGap, followsGap: isGap });
  }

  /** Begins a step, and returns the turn that it began in. */
  enter(): Turn {
    const turn = this.currentTurn();
    this.stepsUnderWay += 1;
    return turn;
  }

  /** A step that itself began after an unseen wait explains nothing. */
  explainTurn(stepBeganIn: Turn): void {
    if (this.isStopped) return;
    const turn = this.currentTurn();
    turn.isExplained ||= stepBeganIn.isExplained;
    yields.release(this.mark);
    this.mark = yields.mark();
  }

  leave(stepBeganIn: Turn): void {
    this.explainTurn(stepBeganIn);
    this.stepsUnderWay -= 1;
  }

  /** The method has ended, so it waits for nothing more. Its branches may go on. */
  endMethod(): void {
    const wasIdle = this.stepsUnderWay === 0;
    if (!this.enter().isExplained && wasIdle) this.hasGap = true;
  }

  /** Nothing more will be asked about turns. */
  stop(): void {
    if (this.isStopped) return;
    this.isStopped = true;
    this.endTurn();
    this.turn = EXPLAINED_TURN;
    yields.release(this.mark);
  }

  noteGapIn(branch: StepName): void {
    this.hasGap = true;
    this.branchWithGap ??= branch;
  }

  noteSend(send: Hazard): void {
    this.send ??= send;
  }

  /** Hands over what went unseen, now that `next` begins or, with none, the run ends. */
  takeUnseen(next: StepName | undefined): readonly Hazard[] {
    const { hasGap, branchWithGap, send, latestStep } = this;
    this.latestStep = next;
    if (!hasGap && !send) return NOTHING;
    this.hasGap = false;
    this.send = this.branchWithGap = undefined;
    const gap = hasGap ? gapHazard(latestStep, next, branchWithGap) : undefined;
    return [gap, send].filter((each) => each !== undefined);
  }

  private endTurn(): void {
    if (!this.turn.isExplained) this.turn.onUnexplained?.();
  }
}
