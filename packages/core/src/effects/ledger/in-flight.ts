import type { Hazard } from './hazard.js';

/** Counts the work that an attempt began and that has not ended. It is named after the latest of its kind. */
export class InFlight {
  private writes = 0;
  private others = 0;
  private latestWrite: Hazard | undefined;
  private latestOther: Hazard | undefined;
  private polls: Set<() => void> | undefined;

  get hazard(): Hazard | undefined {
    for (const poll of this.polls ?? []) poll();
    if (this.writes > 0) return this.latestWrite;
    return this.others > 0 ? this.latestOther : undefined;
  }

  add(hazard: Hazard, poll: (() => void) | undefined): void {
    if (poll) (this.polls ??= new Set()).add(poll);
    if (hazard.reason === 'write-begun') {
      this.writes += 1;
      this.latestWrite = hazard;
    } else {
      this.others += 1;
      this.latestOther = hazard;
    }
  }

  remove(hazard: Hazard, poll: (() => void) | undefined): void {
    if (poll) this.polls?.delete(poll);
    if (hazard.reason === 'write-begun') this.writes -= 1;
    else this.others -= 1;
  }
}
