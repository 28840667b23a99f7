import { LRUCache, now } from '../../../platform/src/internal.js';
import { asReporting } from '../context/detached.js';
import { currentRequestId } from '../context/scope.js';

/** Where warnings go. */
export interface WarningLogger {
  warn(message: string): void;
}

const MAX_TOPICS = 10_000;
const QUIET_PERIOD_MS = 60_000;

/** Warnings that would flood the log if each occurrence were written. */
export class Warnings {
  private topics: LRUCache<string, { quietUntil: number; skipped: number }> | undefined;

  constructor(private readonly logger: WarningLogger) {}

  once(topic: string, message: () => string): void {
    this.write(topic, Infinity, message);
  }

  everyMinute(topic: string, message: () => string): void {
    this.write(topic, QUIET_PERIOD_MS, message);
  }

  private write(topic: string, quietMs: number, message: () => string): void {
    // Bounded by size, since `max` would allocate every slot up front.
    this.topics ??= new LRUCache({ maxSize: MAX_TOPICS, sizeCalculation: () => 1 });
    const last = this.topics.get(topic);
    if (last && now() < last.quietUntil) {
      last.skipped += 1;
      return;
    }
    this.topics.set(topic, { quietUntil: now() + quietMs, skipped: 0 });

    const repeats = last?.skipped ? ` This happened ${last.skipped} more times since the last warning.` : '';
    const requestId = currentRequestId();
    const line = `${message()}${repeats}${requestId ? ` [request_id=${requestId}]` : ''}`;
    asReporting(() => this.logger.warn(line));
  }
}
