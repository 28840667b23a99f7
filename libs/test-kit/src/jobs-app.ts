import { jest } from '@jest/globals';
import {
  currentCall,
  type CurrentCall,
  currentRequestId,
  Fallback,
  type Jobs,
  type ResilienceService,
  Retry,
  type TenantOptions,
} from 'nestjs-breakwater';
import { bullJobs, type BullJobsOptions, DeadLetters } from 'nestjs-breakwater/jobs';
import { postgresJobs } from 'nestjs-breakwater/postgres';
import {
  type JobStatus,
  Tool,
  ToolExecutor,
  ToolsModule,
  type ToolsModuleOptions,
} from 'nestjs-breakwater/tools';
import { afterTest, AMPLE_MS, until } from './fixtures.js';
import { type RecordingLogger, startContext } from './nest-app.js';

export interface Run extends Pick<CurrentCall, 'idempotencyKey' | 'callbackToken'> {
  readonly tool: string;
  readonly args: unknown[];
  readonly requestId: string | undefined;
}

/** Tools that note each run, and then do what the test says. */
export class Payments {
  readonly runs: Run[] = [];
  behave: (run: Run) => unknown = () => 'done';

  @Tool('charge', { circuitBreaker: { minimumCalls: 100 } })
  async charge(input: unknown): Promise<unknown> {
    return this.run('charge', input);
  }

  @Tool('sync', { idempotent: true })
  @Fallback({ value: 'fallback' })
  async sync(input: unknown): Promise<unknown> {
    return this.run('sync', input);
  }

  @Tool('limited', { idempotent: true, retry: { maxAttempts: 2, delay: 1 }, queue: { maxTries: 3 } })
  async limited(input: unknown): Promise<unknown> {
    return this.run('limited', input);
  }

  @Tool('undo')
  async undo(input: unknown): Promise<unknown> {
    return this.run('undo', input);
  }

  @Tool('render', { callback: { within: AMPLE_MS } })
  async render(input: unknown): Promise<unknown> {
    return this.run('render', input);
  }

  @Fallback({ defer: true, value: 'queued' })
  @Retry({ delay: 1, maxAttempts: 2 })
  async deferring(...args: unknown[]): Promise<unknown> {
    return this.run('deferring', ...args);
  }

  private run(tool: string, ...args: unknown[]): unknown {
    const { idempotencyKey, callbackToken } = currentCall();
    const run = { tool, args, idempotencyKey, callbackToken, requestId: currentRequestId() };
    this.runs.push(run);
    return this.behave(run);
  }
}

export interface JobsApp {
  readonly tools: ToolExecutor;
  readonly payments: Payments;
  readonly deadLetters: DeadLetters;
  readonly resilience: ResilienceService;
  readonly logs: RecordingLogger;
  /** What `onError` was told. */
  readonly alerts: unknown[];
  close(): Promise<void>;
  /** Waits until the job is in one of these states; by default, until it is over. */
  reach(ticket: string, states?: JobStatus['state'][]): Promise<JobStatus>;
}

/** Moves `Date.now`, which the queue goes by, until the test ends. Timers and Redis keep their pace. */
export function shiftClock(ms: number): void {
  if (!jest.isMockFunction(Date.now)) afterTest(() => jest.mocked(Date.now).mockRestore());
  const offset = Date.now() + ms - new Date().getTime();
  jest.spyOn(Date, 'now').mockImplementation(() => new Date().getTime() + offset);
}

type AppOptions = Partial<Pick<Payments, 'behave'>> & ToolsModuleOptions;

/** The queue at this URL, of Redis or of PostgreSQL, under the prefix `test`. */
export function jobsAt(connection: string, options?: Partial<BullJobsOptions>): Jobs {
  const isPostgres = typeof connection === 'string' && connection.startsWith('postgres:');
  return (isPostgres ? postgresJobs : bullJobs)({ connection, prefix: 'test', ...options });
}

/** An app on the queue at this URL, which tries again after 20 ms. */
export async function startJobsApp(
  connection: string,
  { plans, behave, tools, ...options }: Partial<BullJobsOptions> & AppOptions = {},
): Promise<JobsApp> {
  const jobs = jobsAt(connection, { retry: { delay: 20 }, ...options });
  return startAppOnQueue(jobs, { plans, behave, tools });
}

export async function startAppOnQueue(
  jobs: Jobs,
  { plans, behave, tools: settings, tenant }: AppOptions & { readonly tenant?: TenantOptions } = {},
): Promise<JobsApp> {
  const alerts: unknown[] = [];
  const { app, resilience, logs } = await startContext({
    resilience: { jobs, tenant, errors: { onError: (report) => alerts.push(report) } },
    imports: [ToolsModule.register({ plans, tools: settings })],
    providers: [
      behave ? { provide: Payments, useValue: Object.assign(new Payments(), { behave }) } : Payments,
    ],
  });
  const tools = app.get<ToolExecutor>(ToolExecutor);
  const reach: JobsApp['reach'] = async (ticket, states = ['succeeded', 'cancelled', 'dead']) => {
    let status: JobStatus | undefined;
    await until(async () => states.includes((status = await tools.status(ticket)).state));
    return status!;
  };
  return {
    tools,
    payments: app.get(Payments),
    deadLetters: app.get(DeadLetters),
    resilience,
    logs,
    alerts,
    reach,
    close: () => app.close(),
  };
}
