import type { Runtime } from '../../../core/src/internal.js';

/** What jobs and plans need of the app. */
export interface AppServices {
  readonly runtime: Runtime;
  readonly reporter: {
    /** What a client may be told of the error. */
    answerTo(error: unknown): { readonly status: number; readonly code: string; readonly message: string };
    /** Logs a failure that no client is waiting for, and tells `onError`. */
    alert(error: unknown, label: string): void;
  };
}
