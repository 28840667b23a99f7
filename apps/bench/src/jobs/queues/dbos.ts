import { DBOS } from '@dbos-inc/dbos-sdk';
import { type OpenQueue, PLAN_STEPS } from '../queue.js';

export const open: OpenQueue = async (url, work) => {
  const workflowOf = (name: string, steps: readonly string[]) =>
    DBOS.registerWorkflow(
      async (_input: object) => {
        let result: unknown;
        for (const step of steps) result = await DBOS.runStep(work, { name: step });
        return result;
      },
      { name },
    );
  const workflows = { job: workflowOf('job', ['work']), plan: workflowOf('plan', PLAN_STEPS) };
  DBOS.setConfig({ name: 'bench', systemDatabaseUrl: url, logLevel: 'error' });
  await DBOS.launch();
  // With no limit on concurrency it claims in large batches, and seldom polls in vain.
  await DBOS.registerQueue('bench', { minPollingIntervalMs: 200 });
  return {
    submit: (workload, input) => DBOS.startWorkflow(workflows[workload], { queueName: 'bench' })(input),
    close: () => DBOS.shutdown(),
  };
};
