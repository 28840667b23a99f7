import { startTimer } from './clock.js';

const MAX_OVERDUE = 100;

/** A Redis client waits for ever while its server is down. This gives up, and keeps the client's backlog from growing. */
export class Patience {
  private overdue = 0;

  constructor(private readonly answerWithinMs: number) {}

  ask<Answer>(
    question: () => Promise<Answer>,
    errorFor: (problem: string, cause?: unknown) => Error,
  ): Promise<Answer> {
    return new Promise((resolve, reject) => {
      if (this.overdue >= MAX_OVERDUE) return reject(errorFor('is not answering'));

      let isOverdue = false;
      const cancel = startTimer(this.answerWithinMs, () => {
        isOverdue = true;
        this.overdue += 1;
        reject(errorFor(`did not answer within ${this.answerWithinMs} ms`));
      });
      void question()
        .then(resolve, (cause: unknown) => reject(errorFor('failed', cause)))
        .finally(() => {
          cancel();
          if (isOverdue) this.overdue -= 1;
        });
    });
  }
}
