export type Workload = 'job' | 'plan';

export const PLAN_STEPS = ['a', 'b', 'c', 'd', 'e'] as const;
export const CONCURRENCY = 10;

/** A queue under test, with its worker in this process. */
export interface Queue {
  submit(workload: Workload, input: object): Promise<unknown>;
  close(): Promise<unknown>;
}

/** `work` is the body of each job, and of each step of a plan. */
export type OpenQueue = (url: string, work: () => Promise<object>) => Promise<Queue>;
