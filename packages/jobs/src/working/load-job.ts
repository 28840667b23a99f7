import { cleanMessageOf } from '../../../errors/src/internal.js';
import { JobRegistry, type LoadedJob, stepOf, UNDO_PREFIX } from '../../../tools/src/internal.js';
import type { Journal } from '../journal/journal.js';
import { FORMAT, type StoredJob, unbox, type UnrunnableReason } from '../journal/stored-job.js';
import type { UnitState } from '../journal/unit-state.js';
import type { WorkerContext } from './worker-context.js';

/** Longer than a rolling deploy takes to start a worker with the other code. */
const CHANGED_PLAN_WAIT_MS = 900_000;

/** Why this worker cannot run a job that one with older or newer code may. */
export interface Unrunnable {
  readonly reason: UnrunnableReason;
  readonly problem: string;
  /** How long to wait for another worker. */
  readonly waitMs: number;
  readonly unit?: string;
}

/** Finds the job's code in this app, provided that the code fits all that the journal says has begun. */
export function loadJob(
  data: StoredJob,
  journal: Journal,
  { host, settings }: WorkerContext,
): LoadedJob | Unrunnable {
  const unknown = (problem: string): Unrunnable => ({
    reason: 'not-runnable',
    problem,
    waitMs: settings.retry.for,
  });
  if (data?.format !== FORMAT) return unknown(`This release cannot read a job of format ${data?.format}`);
  const target = host.runtime.stateOf(JobRegistry).find(data.kind, data.name);
  if (!target) return unknown(`This app has no ${data.kind} named ${data.name}`);

  const changed = (change: string, unit?: string): Unrunnable => ({
    reason: 'plan-changed',
    problem: `The plan "${data.name}" has changed: ${change}`,
    waitMs: CHANGED_PLAN_WAIT_MS,
    unit,
  });
  const args = unbox(data.args);
  let job: LoadedJob;
  try {
    job = target(args);
  } catch (error) {
    // The code that submitted the plan could make its steps of this input.
    return changed(`this app cannot make its steps from the stored input (${cleanMessageOf(error)})`);
  }
  for (const [unit, state] of journal.units) {
    const change = changeOf(unit, state, job);
    if (change) return changed(change, unit);
  }
  return job;
}

function changeOf(unit: string, { tool, compensate }: UnitState, { tasks }: LoadedJob): string | undefined {
  const [step, current] = [stepOf(unit), tasks.get(unit)];
  const subject = `${unit.startsWith(UNDO_PREFIX) ? 'the compensation of ' : ''}step "${step}"`;
  if (current === undefined) return `${subject} has begun, and this app does not have it`;
  if (tool !== undefined && tool !== current)
    return `${subject} began with the tool "${tool}", and this app has "${current}"`;
  if (compensate !== undefined && !tasks.has(`${UNDO_PREFIX}${step}`))
    return `${subject} began with the compensation "${compensate}", and this app has none`;
  return undefined;
}
