import { startTimer } from './clock.js';

const MAX_OVERDUE = 100;
const TICKS = 4;

/** Waits in several ticks. A stall of our own event loop uses up only one, and so is not blamed on the server. */
function startTicking(ms: number, onExpiry: () => void): () => void {
  let ticksLeft = TICKS;
  const tick = (): void => {
    if (--ticksLeft > 0) cancel = startTimer(ms / TICKS, tick);
    else onExpiry();
  };
  let cancel = startTimer(ms / TICKS, tick);
  return () => cancel();
}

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
      const cancel = startTicking(this.answerWithinMs, () => {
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
