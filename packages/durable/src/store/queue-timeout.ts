import { outsideCall } from '../../../core/src/internal.js';
import { StoreTimeout } from '../../../platform/src/internal.js';
import { QueueUnavailableException } from './queue-unavailable.exception.js';

const ANSWER_WITHIN_MS = 3_000;

/** Limits each wait for the job store. */
export class QueueTimeout {
  private readonly timeout = new StoreTimeout(ANSWER_WITHIN_MS);

  run<Answer>(ticket: string | undefined, command: () => Promise<Answer>): Promise<Answer> {
    // Our own commands are no effect of whichever method is running.
    return this.timeout.run(
      () => outsideCall(command),
      (problem, cause) =>
        cause instanceof QueueUnavailableException
          ? cause
          : new QueueUnavailableException(`The job queue ${problem}`, ticket, cause),
    );
  }
}
