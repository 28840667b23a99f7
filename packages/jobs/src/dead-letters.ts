import type { DeadLetter } from '../../durable/src/index.js';
import type { DeadLetterPage } from '../../durable/src/internal.js';

/** The dead letters of the app, and of all its tenants. Inject it. */
export abstract class DeadLetters {
  /** Newest first. `limit` is 1,000 by default. `requestId` keeps those that one request queued, of the newest 10,000. */
  abstract list(page?: DeadLetterPage): Promise<DeadLetter[]>;
  /** The dead letter with this id, if there is one. */
  abstract get(id: string): Promise<DeadLetter | undefined>;
  abstract count(): Promise<number>;
  /** Queues it again, with the same idempotency key. A plan keeps the steps that it finished, and the doubt about any step but `step`. */
  abstract replay(id: string): Promise<void>;
  /** Says that the step in doubt did happen. The job or its plan goes on with `result`, and the step is not run again. */
  abstract resolve(id: string, result?: unknown): Promise<void>;
  /** Deletes it for good. */
  abstract discard(id: string): Promise<void>;
}
