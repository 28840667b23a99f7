import { outsideCall } from '../../../core/src/internal.js';
import { Patience } from '../../../platform/src/internal.js';
import { QueueUnavailableException } from './queue-unavailable.exception.js';

const ANSWER_WITHIN_MS = 3_000;

/** Bounds each wait for the queue. */
export class QueueDeadline {
  private readonly patience = new Patience(ANSWER_WITHIN_MS);

  ask<Answer>(ticket: string | undefined, question: () => Promise<Answer>): Promise<Answer> {
    // Our own commands are no effect of whichever method is running.
    return this.patience.ask(
      () => outsideCall(question),
      (problem, cause) => new QueueUnavailableException(`The job queue ${problem}`, ticket, cause),
    );
  }
}
