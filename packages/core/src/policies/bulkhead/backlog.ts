const CALM_ROUNDS = 10;

/** Detects a backlog: concurrency has grown a lot, and throughput has not. */
export class Backlog {
  /** The last round in which the dependency kept up. */
  private anchor = { running: 0, throughput: 0 };
  private peak = 0;
  private calmRounds = 0;

  /** The backlog has stopped growing, so the dependency is slower but keeps up. */
  get hasSettled(): boolean {
    return this.calmRounds >= CALM_ROUNDS;
  }

  get isPilingUp(): boolean {
    return this.peak > this.anchor.running * 2 + 10;
  }

  add(running: number, throughput: number): void {
    const { anchor } = this;
    if (this.hasSettled || running <= anchor.running || throughput > anchor.throughput * 1.5) {
      this.anchor = { running, throughput };
      this.peak = this.calmRounds = 0;
    }
    this.calmRounds = running > this.peak ? 0 : this.calmRounds + 1;
    this.peak = Math.max(this.peak, running);
  }
}
