import type { MemberStore } from '../../core/src/index.js';
import { outsideCall, runInScope } from '../../core/src/internal.js';
import { now, waitAtMost } from '../../platform/src/internal.js';

const SYNC_EVERY_MS = 1_000;
const REPORT_EVERY_MS = 1_900;
const SEND_WITHIN_MS = 1_000;
const LEAVE_WITHIN_MS = 200;

export interface Reporter {
  readonly id: string;
  report(): Promise<string>;
  receive(message: string): void;
  onFailure(error: unknown): void;
}

/** Publishes one process's report and fetches its messages, away from the path of any request. */
export class Heartbeat {
  private timer: NodeJS.Timeout | undefined;
  /** One at a time, so that nothing piles up in a client whose server is away. */
  private syncing: Promise<void> | undefined;
  private cursor: string | undefined;
  private reportedAt = -Infinity;
  /** How far the store's clock is ahead of ours. */
  private clockOffset: number | undefined;

  constructor(
    private readonly store: MemberStore,
    private readonly reporter: Reporter,
  ) {}

  start(): void {
    runInScope(undefined, () => {
      this.timer = setInterval(() => void this.sync(), SYNC_EVERY_MS).unref();
      void this.sync();
    });
  }

  async stop(): Promise<void> {
    if (!this.timer) return;
    clearInterval(this.timer);
    this.timer = undefined;
    const leaving = outsideCall(() => this.store.leave(this.reporter.id));
    await waitAtMost(LEAVE_WITHIN_MS, Promise.allSettled([leaving]));
  }

  /** Returns true if the message was sent. This process receives it from the store too, so all apply messages in one order. */
  async send(message: string): Promise<boolean> {
    if (this.clockOffset === undefined || !this.timer) return false;
    const notAfter = Math.floor(now() + this.clockOffset + SEND_WITHIN_MS);
    let isSent = false;
    const deliver = async (): Promise<void> => {
      isSent = await this.store.send(message, notAfter);
      await this.syncing;
      await this.sync();
    };
    await waitAtMost(SEND_WITHIN_MS * 1.5, Promise.allSettled([outsideCall(deliver)]));
    return isSent;
  }

  private sync(): Promise<void> {
    return (this.syncing ??= runInScope(undefined, () => outsideCall(() => this.exchange()))
      .catch((error: unknown) => this.reporter.onFailure(error))
      .finally(() => (this.syncing = undefined)));
  }

  private async exchange(): Promise<void> {
    const isDue = now() - this.reportedAt >= REPORT_EVERY_MS;
    if (isDue) this.reportedAt = now();
    const report = isDue ? await this.reporter.report() : undefined;
    if (!this.timer) return;
    const answer = await this.store.sync(this.reporter.id, report, this.cursor);
    this.clockOffset = answer.now - now();
    this.cursor = answer.cursor;
    if (answer.messages.length === 0) return;
    for (const message of answer.messages) this.reporter.receive(message);
    // The sender is waiting to see the effect, so report again at once.
    this.reportedAt = -Infinity;
    await this.exchange();
  }
}
