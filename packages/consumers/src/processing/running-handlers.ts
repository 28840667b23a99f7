import type { Warnings } from '../../../core/src/internal.js';
import { formatDuration } from '../../../platform/src/internal.js';

export const HUNG_AFTER_MS = 30_000;

/** The events of one pattern whose handlers are running. It is looked at now and then, so that no event needs a timer. */
export class RunningHandlers {
  readonly runs = new Set<object>();
  private atLastLook: readonly object[] = [];

  /** Call it every `HUNG_AFTER_MS`. */
  warnOfHung(pattern: string, warnings: Warnings): void {
    const hung = this.atLastLook.filter((run) => this.runs.has(run)).length;
    this.atLastLook = [...this.runs];
    if (hung === 0) return;
    warnings.everyMinute(
      `hung ${pattern}`,
      () =>
        `The handlers of ${pattern} have run for over ${formatDuration(HUNG_AFTER_MS)} with ${hung} of its events. ` +
        'Those keep their places in the prefetch or hold up their partitions; if they hang, give the handlers a @Timeout.',
    );
  }
}
