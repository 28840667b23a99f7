import { startTimer } from './clock.js';

const MAX_OVERDUE = 100;
const TICKS = 5;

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

/**
 * The timeout for commands to one store, whose client may wait for ever while its server is down.
 * While 100 commands are overdue, new ones fail at once, so that the client's backlog does not grow.
 */
export class StoreTimeout {
  private overdue = 0;

  constructor(private readonly timeoutMs: number) {}

  /** `toError` gets the end of a sentence about the store, such as "failed", and the command's own error if it has one. */
  run<Result>(
    command: () => Promise<Result>,
    toError: (problem: string, cause?: unknown) => unknown,
  ): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (this.overdue >= MAX_OVERDUE) return reject(toError('is not answering'));

      let isOverdue = false;
      const cancel = startTicking(this.timeoutMs, () => {
        isOverdue = true;
        this.overdue += 1;
        reject(toError(`did not answer within ${this.timeoutMs} ms`));
      });
      const end = (): void => {
        cancel();
        if (isOverdue) this.overdue -= 1;
      };
      new Promise<Result>((settle) => settle(command())).then(
        (result) => (end(), resolve(result)),
        (cause: unknown) => (end(), reject(toError('failed', cause))),
      );
    });
  }
}
