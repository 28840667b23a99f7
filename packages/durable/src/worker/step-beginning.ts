import { newSecret } from '../journal/callback.js';
import type { EntryOf } from '../journal/entry.js';
import type { Journal } from '../journal/journal.js';
import { checkStorable } from '../journal/storable.js';
import { storeFailure } from '../journal/stored-failure.js';
import type { AppServices } from '../steps/app-services.js';
import { UNDO_PREFIX } from '../steps/step-runner.js';
import { programmingFailure, type Task, type TaskFailure } from '../steps/task.js';
import type { ClaimedJob } from '../store/job-store.js';
import { box } from '../store/stored-job.js';

interface Beginning {
  readonly stepId: string;
  readonly task: Task;
  readonly runId: string;
  /** Given for the first try of a plan's step. Its input is kept, so that every try, and its undoing, gets the same. */
  readonly makeArgs: (() => readonly unknown[]) | undefined;
  readonly hasSecret: boolean;
  readonly maxBytes: number;
}

/** The entry with which a step begins, and the failure with which it ends if its input cannot be made or stored. */
export function beginningOf({ stepId, task, runId, makeArgs, hasSecret, maxBytes }: Beginning): {
  readonly entry: EntryOf<'began'>;
  readonly badInput: TaskFailure | undefined;
} {
  let args: readonly unknown[] | undefined;
  let badInput: TaskFailure | undefined;
  try {
    args = makeArgs?.();
    // An undoing holds both an input and a result.
    if (args) checkStorable(args, maxBytes * (stepId.startsWith(UNDO_PREFIX) ? 3 : 1), task.name);
  } catch (error) {
    [args, badInput] = [[], programmingFailure(error)];
  }
  const entry: EntryOf<'began'> = {
    type: 'began',
    unit: stepId,
    run: runId,
    at: Date.now(),
    args: args && box(args),
    secret: task.callbackWithinMs !== undefined && !hasSecret ? newSecret() : undefined,
    keysByPayload: true,
    tool: task.name,
    compensate: task.compensate,
    idempotent: task.idempotent,
  };
  return { entry, badInput };
}

/** For a step whose lease ran out while its beginning was being written. Left open, it would be in doubt, though it never ran. */
export async function withdrawBeginning(
  job: ClaimedJob,
  journal: Journal,
  stepId: string,
  loss: unknown,
  host: AppServices,
): Promise<void> {
  const outcome = { failure: storeFailure(loss, host), isInDoubt: false, isInterrupted: true } as const;
  const entry: EntryOf<'postponed'> = { type: 'postponed', unit: stepId, until: Date.now(), ...outcome };
  // Without the claim, this could close another worker's run of the step.
  await journal.appendThrough((lines) => job.appendIfHeld(lines), [entry]);
}
