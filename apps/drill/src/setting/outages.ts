import { setTimeout as sleep } from 'node:timers/promises';
import type { Postgres } from '../../../../libs/servers/src/postgres-server.js';

const DOWN_MS = 1_000;
const RESTART_AT = 0.3;
const FREEZE_AT = 0.6;

/** One restart and one freeze of PostgreSQL. They follow a drill's progress, so they meet its load on any machine. */
export class Outages {
  readonly counts = { databaseRestarts: 0, databaseFreezes: 0 };
  private readonly planned = [
    { at: RESTART_AT, cause: () => this.restart() },
    { at: FREEZE_AT, cause: () => this.freeze() },
  ];
  private current = Promise.resolve();

  constructor(
    private readonly postgres: Postgres,
    private readonly freezeMs: number,
  ) {}

  /** Begins the next outage if it is due. `share` is how much of the work is done, from 0 to 1. */
  onProgress(share: number): void {
    const [next] = this.planned;
    if (!next || share < next.at) return;
    this.planned.shift();
    this.current = this.current.then(next.cause);
  }

  get haveAllHappened(): boolean {
    return Object.values(this.counts).every((count) => count > 0);
  }

  /** Resolves when the outages that have begun are over. */
  ended(): Promise<void> {
    return this.current;
  }

  private async restart(): Promise<void> {
    await this.postgres.shutDown();
    await sleep(DOWN_MS);
    await this.postgres.startAgain();
    this.counts.databaseRestarts += 1;
  }

  private async freeze(): Promise<void> {
    this.postgres.freeze();
    await sleep(this.freezeMs);
    this.postgres.thaw();
    this.counts.databaseFreezes += 1;
  }
}
