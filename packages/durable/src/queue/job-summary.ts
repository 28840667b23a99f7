import type { QueueConnection } from '../journal/queue-connection.js';
import type { PlanResult, StepResult } from '../plans/plan.js';
import { type JobStatus, statusOf } from './job-status.js';

/** What an operator may know of a job. It has no input and no result. */
export interface JobSummary extends Pick<JobStatus, 'state' | 'waitingFor'> {
  /** What a plan that has ended did. One that failed and was undone has the state `'succeeded'`, since it ran to its end. */
  readonly plan?:
    | {
        readonly status: PlanResult['status'];
        readonly steps: Readonly<Record<string, StepResult['status']>>;
      }
    | undefined;
}

export async function summaryOf(connection: QueueConnection, id: string): Promise<JobSummary | undefined> {
  const job = await statusOf(connection, id);
  if (!job) return undefined;
  const { state, waitingFor, result } = job;
  // A tool's own result may look like a plan's.
  if (!result || (await connection.store.get(id))?.data?.kind !== 'plan') return { state, waitingFor };
  const { status, steps } = result as PlanResult;
  const statuses = Object.entries(steps).map(([name, step]) => [name, step.status] as const);
  return { state, plan: { status, steps: Object.fromEntries(statuses) } };
}
