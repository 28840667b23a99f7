import { nodeProcess } from '../../../platform/src/internal.js';

/** Watched clients need two rounds at most to hand a result to the method. */
const ROUNDS = 16;

const nextTick = nodeProcess.nextTick.bind(nodeProcess);
const resolved = Promise.resolve();

/**
 * Tells whether code has let the event loop run between two moments. The loop cannot go on until a chain of
 * microtasks and ticks has ended, so code that outlasts the chain was waiting. The loop's own count of turns
 * would miss a wait that begins and ends in one turn, as a file write can under load.
 */
export class EventLoopYields {
  private count = 0;
  /** The marks that were made since the last yield, and not yet released. With none, the chain can stop. */
  private openMarks = 0;
  private roundsLeft = 0;

  mark(): number {
    if (this.roundsLeft === 0) void resolved.then(this.afterMicrotasks);
    this.roundsLeft = ROUNDS;
    this.openMarks += 1;
    return this.count;
  }

  /** The answer holds only for a mark that has not been released. */
  hasYieldedSince(mark: number): boolean {
    return mark !== this.count;
  }

  /** Call it once for each mark. */
  release(mark: number): void {
    if (mark === this.count) this.openMarks -= 1;
  }

  private readonly afterMicrotasks = (): void => {
    if (this.openMarks > 0) nextTick(this.afterTicks);
    else this.roundsLeft = 0;
  };

  private readonly afterTicks = (): void => {
    this.roundsLeft = this.openMarks === 0 ? 0 : this.roundsLeft - 1;
    if (this.roundsLeft > 0) void resolved.then(this.afterMicrotasks);
    else if (this.openMarks > 0) {
      this.count += 1;
      this.openMarks = 0;
    }
  };
}
