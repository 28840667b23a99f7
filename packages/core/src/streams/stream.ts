import { ConfigurationError } from '../../../errors/src/index.js';
import type { Abort } from '../call/abortable.js';
import type { Attempt } from '../call/attempt.js';
import type { Call } from '../call/call.js';
import { failureMarks } from '../call/failure-marks.js';
import type { Failure, Owner, Work } from '../call/work.js';
import type { Operation } from '../operation/operation.js';
import { whenReaderLeaves } from './reader-left.js';

/** Observes a stream's values, from the first one on. */
export interface StreamObserver {
  /** The consumer is ready for the next value. */
  onWait(): void;
  onValue(): void;
}

/** For a policy that would have to give one stream to two readers, or choose between two streams. */
export function streamRefusal(place: string): ConfigurationError {
  return new ConfigurationError(
    `${place}: it cannot guard a stream; remove it, or return a promise of the whole result.`,
  );
}

/** Observes the stream that runs below this attempt. */
export function observeStream(attempt: Attempt, pace: StreamObserver): void {
  attempt.leaveNote(attempt.call.work, pace);
}

export function streamObserverOf(attempt: Attempt | undefined): StreamObserver | undefined {
  return attempt?.findNote(attempt.call.work);
}

export const consumerLeft = (): Abort => ({
  reason: new DOMException('The consumer left', 'AbortError'),
  cause: 'signal',
  isInherited: false,
});

const { midwayFailures } = failureMarks;

/** A stream broke after its first value. No policy can mend that, but those that watch its end will see it. */
export function failMidway(attempt: Attempt, error: unknown): void {
  attempt.call.noteDelivery('unknown');
  // Its values have been used, so no enclosing call may ask for them again.
  attempt.call.markFinal();
  for (let each: Attempt | undefined = attempt; each; each = each.outer) midwayFailures.set(each, { error });
}

export function midwayFailureOf(attempt: Attempt): Failure | undefined {
  return midwayFailures.get(attempt);
}

/** What a generator and an Observable have in common: the call lasts until the stream ends. */
export abstract class StreamWork implements Work {
  readonly isStream = true;
  readonly self: unknown;
  readonly args: readonly unknown[];
  readonly owner: Owner | undefined;
  private stopFollowingReader: (() => void) | undefined;

  constructor({ self, args, owner }: Pick<Work, 'self' | 'args' | 'owner'>) {
    [this.self, this.args, this.owner] = [self, args, owner];
  }

  abstract run(attempt: Attempt): unknown;

  /** Settles when the policies have chosen a first value. */
  open(operation: Operation, call: Call): Promise<unknown> {
    // A handler that writes a stream to its response is not told when the client leaves, and would read it all.
    if (call.idempotent)
      this.stopFollowingReader = whenReaderLeaves(call, () => call.root.abort(consumerLeft()));
    const outcome = operation.run(call);
    outcome.catch(() => this.stopFollowingReader?.());
    return outcome;
  }

  whenOver({ root, failure }: Call, end: (failure: Failure | undefined) => void): void {
    const onEnd = (): void => {
      this.stopFollowingReader?.();
      end(midwayFailureOf(root));
    };
    if (root.isRunning && !failure) root.observe({ onEnd });
    else onEnd();
  }
}
