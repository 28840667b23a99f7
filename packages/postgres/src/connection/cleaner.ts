import { withJitter } from '../../../platform/src/internal.js';
import { hidden } from './database.js';

const CLEAN_EVERY_MS = 30_000;
const FIRST_AFTER_MS = 5_000;
const MIN_PAUSE_MS = 1_000;
/** The most rows that one statement should delete, so that it holds its locks only briefly. */
export const CLEAN_BATCH = 1_000;

/** Deletes rows whose time is up, in the background. Every process does, so `deleteBatch` should skip locked rows. */
export class Cleaner {
  private timer: NodeJS.Timeout | undefined;

  constructor(
    /** Returns how many rows it deleted. It is called again at once while that is `CLEAN_BATCH` or more. */
    private readonly deleteBatch: () => Promise<number>,
    private readonly onError: (error: unknown) => void,
    /** How long the rows are kept, if that may be shorter than the usual pause between two cleanings. */
    private readonly keptForMs = Infinity,
  ) {}

  start(): void {
    if (!this.timer) this.schedule(FIRST_AFTER_MS);
  }

  stop(): void {
    clearTimeout(this.timer);
    this.timer = undefined;
  }

  private schedule(delayMs: number): void {
    const jittered = withJitter(delayMs, Math.max(this.keptForMs, MIN_PAUSE_MS), { below: 0.2 });
    this.timer = hidden(() => setTimeout(() => void this.clean(), jittered).unref());
  }

  private async clean(): Promise<void> {
    const { timer } = this;
    const deleted = await this.deleteBatch().catch((error: unknown) => (this.onError(error), 0));
    if (this.timer === timer) this.schedule(deleted >= CLEAN_BATCH ? 0 : CLEAN_EVERY_MS);
  }
}
