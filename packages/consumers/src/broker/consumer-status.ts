import { cleanMessageOf } from '../../../errors/src/internal.js';
import type { FailureReporter } from '../../../nest/src/internal.js';

/** Whether a server still receives events. Its broker's adapter reports each change. */
export class ConsumerStatus {
  /** Why the consumer has stopped, or `undefined` while it runs. */
  cause: string | undefined;

  constructor(
    private readonly label: string,
    private readonly reporter: FailureReporter,
  ) {}

  /** Tells `onError` once for each stop, however often the adapter fails to start again. */
  stopped(error: unknown): void {
    const wasRunning = this.cause === undefined;
    this.cause = cleanMessageOf(error) || 'The consumer has stopped';
    if (wasRunning) this.reporter.alert(error, `${this.label}, which has stopped,`);
  }

  running(): void {
    this.cause = undefined;
  }
}
