import { cleanMessageOf } from '../../../errors/src/internal.js';
import type { UnrunnableReason } from '../journal/entry.js';
import type { Journal } from '../journal/journal.js';
import type { StepState } from '../journal/step-state.js';
import { definitionKey, type LoadedJob } from '../steps/job-definition.js';
import { stepNameOf, UNDO_PREFIX } from '../steps/step-runner.js';
import { FORMATS, type StoredJob, unbox } from '../store/stored-job.js';
import type { JobWorker } from './job-worker.js';
import { hasLeftTenant } from './run-as-tenant.js';

/** Longer than a rolling deploy takes to start a worker with the other code. */
const CHANGED_PLAN_WAIT_MS = 900_000;

/** Why this worker cannot run a job that one with older or newer code may. */
export interface Unrunnable {
  readonly reason: UnrunnableReason;
  readonly problem: string;
  /** How long to wait for another worker. */
  readonly waitMs: number;
  readonly stepId?: string;
}

/** Finds the job's code in this app, provided that the code fits all that the journal says has begun. */
export function loadJob(
  data: StoredJob,
  journal: Journal,
  { definitions, host, settings }: JobWorker,
): LoadedJob | Unrunnable {
  const unknown = (problem: string): Unrunnable => ({
    reason: 'not-runnable',
    problem,
    waitMs: settings.retry.for,
  });
  if (!FORMATS.includes(data?.format))
    return unknown(`This release cannot read a job of format ${data?.format}`);
  const define = definitions.get(definitionKey(data.kind, data.name));
  if (!define) return unknown(`This app has no ${data.kind} named ${data.name}`);

  const changed = (change: string, stepId?: string): Unrunnable => ({
    reason: 'plan-changed',
    problem: `The plan "${data.name}" has changed: ${change}`,
    waitMs: CHANGED_PLAN_WAIT_MS,
    stepId,
  });
  const args = unbox(data.args);
  let job: LoadedJob;
  try {
    job = define(args);
  } catch (error) {
    // The code that submitted the plan could make its steps of this input.
    return changed(`this app cannot make its steps from the stored input (${cleanMessageOf(error)})`);
  }
  if (hasLeftTenant(host, data))
    return unknown(`The function of the plan "${data.name}" switches the tenant`);
  for (const [stepId, state] of journal.steps) {
    const change = changeOf(stepId, state, job);
    if (change) return changed(change, stepId);
  }
  return job;
}

function changeOf(stepId: string, { tool, compensate }: StepState, { tasks }: LoadedJob): string | undefined {
  const [step, current] = [stepNameOf(stepId), tasks.get(stepId)];
  const subject = `${stepId.startsWith(UNDO_PREFIX) ? 'the compensation of ' : ''}step "${step}"`;
  if (current === undefined) return `${subject} has begun, and this app does not have it`;
  if (tool !== undefined && tool !== current)
    return `${subject} began with the tool "${tool}", and this app has the tool "${current}"`;
  if (compensate !== undefined && !tasks.has(`${UNDO_PREFIX}${step}`))
    return `${subject} began with the compensation "${compensate}", and this app has none`;
  return undefined;
}
