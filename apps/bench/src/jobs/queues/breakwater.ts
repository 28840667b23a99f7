import { Injectable, Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { type Jobs, ResilienceModule, type ResilienceModuleOptions } from 'nestjs-breakwater';
import { bullJobs } from 'nestjs-breakwater/jobs';
import { postgresJobs } from 'nestjs-breakwater/postgres';
import { Tool, ToolExecutor, ToolsModule } from 'nestjs-breakwater/tools';
import { type OpenQueue, PLAN_STEPS } from '../queue.js';

interface Keyed {
  readonly key: string;
}

const chain = (input: object) => ({
  steps: Object.fromEntries(
    PLAN_STEPS.map((name, index) => [
      name,
      { tool: 'work', input, needs: PLAN_STEPS.slice(0, index).slice(-1) },
    ]),
  ),
});

/** An app on default settings, with the tool `work`, its variants with keys, and the plan `chain`. */
export async function startApp(
  options: ResilienceModuleOptions & { jobs: Jobs },
  work: () => Promise<unknown>,
): Promise<{ tools: ToolExecutor; close: () => Promise<void> }> {
  @Injectable()
  class Tools {
    @Tool('work') async work(): Promise<unknown> {
      return work();
    }

    @Tool('keyed', { queue: { key: (input: Keyed) => input.key, concurrency: 2 } })
    async keyed(): Promise<unknown> {
      return work();
    }

    @Tool('ordered', { queue: { key: (input: Keyed) => input.key, ordered: true } })
    async ordered(): Promise<unknown> {
      return work();
    }
  }
  @Module({
    imports: [ResilienceModule.forRoot(options), ToolsModule.register({ plans: { chain } })],
    providers: [Tools],
  })
  class App {}
  const app = await NestFactory.createApplicationContext(App, { logger: ['error', 'warn'] });
  return { tools: app.get(ToolExecutor), close: () => app.close() };
}

export const open: OpenQueue = async (connection, work) => {
  const jobs = (connection.startsWith('redis') ? bullJobs : postgresJobs)({
    connection,
    prefix: 'bench',
    volatile: true,
  });
  const { tools, close } = await startApp({ jobs }, work);
  return {
    submit: (workload, input) =>
      workload === 'job' ? tools.submit('work', input) : tools.submitPlan('chain', input),
    close,
  };
};
