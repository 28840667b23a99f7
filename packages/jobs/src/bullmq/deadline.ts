import { outsideCall } from '../../../core/src/internal.js';
import { startTimer } from '../../../platform/src/internal.js';
import { QueueUnavailableException } from './queue-unavailable.exception.js';

const ANSWER_WITHIN_MS = 3_000;
const MAX_OVERDUE = 100;

/** BullMQ waits for ever while Redis is down. This makes its caller give up, and keeps the backlog from growing. */
export class QueueDeadline {
  private overdue = 0;

  ask<Answer>(ticket: string | undefined, question: () => Promise<Answer>): Promise<Answer> {
    return new Promise((resolve, reject) => {
      const giveUp = (problem: string, cause?: unknown): void =>
        reject(new QueueUnavailableException(`The job queue ${problem}`, ticket, cause));
      if (this.overdue >= MAX_OVERDUE) return giveUp('is not answering');

      let isOverdue = false;
      const cancel = startTimer(ANSWER_WITHIN_MS, () => {
        isOverdue = true;
        this.overdue += 1;
        giveUp(`did not answer within ${ANSWER_WITHIN_MS} ms`);
      });
      // Our own commands are no effect of whichever method is running.
      void outsideCall(question)
        .then(resolve, (cause: unknown) => giveUp('failed', cause))
        .finally(() => {
          cancel();
          if (isOverdue) this.overdue -= 1;
        });
    });
  }
}
