import { randomUUID } from 'node:crypto';
import { runningAttempt } from '../../core/src/context/current-call.js';
import { ApplicationException } from '../../core/src/exceptions/business.exception.js';
import { ProgrammingException } from '../../core/src/exceptions/programming.exception.js';
import type { JobKind, JobStatus } from '../../core/src/jobs/jobs.js';
import type { Task } from '../../core/src/jobs/task.js';
import type { Runtime } from '../../core/src/runtime/runtime.js';
import type { Binder } from '../../nest/src/binding/binder.js';
import type { FailureReporter } from '../../nest/src/errors/failure-reporter.js';
import { checkPlan } from './plan/check-plan.js';
import type { InputOf, Plan, PlanResult, ResultOf, ToolSignatures, UntypedTools } from './plan/plan.js';
import { planTarget, runDirectly } from './plan/run-plan.js';
import { lookUp, ToolCatalogue } from './tool-catalogue.js';

/** What `submit` and `submitPlan` accept. */
export interface SubmitOptions {
  /** Submitting a ticket again stores nothing new, for as long as its job is kept. Default: a random one. */
  readonly ticket?: string;
}

/** Calls tools and runs plans, now or through the queue. Give it your tools' signatures to have their inputs and results typed. */
export class ToolExecutor<Tools extends ToolSignatures<Tools> = UntypedTools> {
  private readonly catalogue: ToolCatalogue;

  /** `ToolsModule` makes it. */
  constructor(
    private readonly runtime: Runtime,
    private readonly binder: Binder,
    private readonly reporter: FailureReporter,
  ) {
    this.catalogue = ToolCatalogue.of(runtime);
  }

  onModuleInit(): void {
    const { runtime, reporter } = this;
    const tools = this.catalogue.load(this.binder.providedMethods(), reporter);
    for (const [name, makePlan] of this.catalogue.plans)
      runtime.jobs.register('plan', name, planTarget(name, makePlan, tools, { runtime, reporter }));
  }

  /** Waits for the tool's result. A failure is a `ToolExecutionException`. */
  async call<Id extends keyof Tools & string>(
    id: Id,
    input?: InputOf<Tools[Id]>,
    { signal }: { readonly signal?: AbortSignal } = {},
  ): Promise<ResultOf<Tools[Id]>> {
    const tool = lookUp(this.tools, 'tool', id, 'ToolExecutor.call');
    refuseCallback(tool);
    const ending = await tool.invoke([input], { signal });
    if (!ending.ok) throw ending.error;
    return ending.result as ResultOf<Tools[Id]>;
  }

  /** Runs a graph of steps, and undoes them if a required one fails. It rejects only for a plan that cannot run. */
  async run<const Steps extends Record<string, keyof Tools & string>>(
    plan: Plan<Tools, Steps>,
    { signal }: { readonly signal?: AbortSignal } = {},
  ): Promise<PlanResult<Tools, Steps>> {
    const steps = checkPlan(plan, this.tools, 'ToolExecutor.run');
    for (const { tool, compensate } of steps) for (const task of [tool, compensate]) refuseCallback(task);
    return (await runDirectly(steps, signal, {
      runtime: this.runtime,
      reporter: this.reporter,
    })) as PlanResult<Tools, Steps>;
  }

  /** Resolves once the call is stored in the queue. */
  async submit<Id extends keyof Tools & string>(
    id: Id,
    input?: InputOf<Tools[Id]>,
    options?: SubmitOptions,
  ): Promise<{ ticket: string }> {
    lookUp(this.tools, 'tool', id, 'ToolExecutor.submit');
    return this.enqueue('tool', id, input, options);
  }

  /** The same for a plan in `plans`. It records each finished step, and survives a restart. */
  async submitPlan(name: string, input?: unknown, options?: SubmitOptions): Promise<{ ticket: string }> {
    const makePlan = lookUp(this.catalogue.plans, 'plan', name, 'ToolExecutor.submitPlan');
    checkPlan(makePlan(input as never), this.tools, `The plan "${name}"`);
    return this.enqueue('plan', name, input, options);
  }

  /** Where a submitted call has got to. An unknown or expired ticket is a 404 `UNKNOWN_TICKET`. */
  async status<Result = unknown>(ticket: string): Promise<JobStatus<Result>> {
    const status = await this.runtime.jobs.queueFor('ToolExecutor.status').status(ticket);
    if (status) return status as JobStatus<Result>;
    throw new ApplicationException('UNKNOWN_TICKET', 'The ticket is unknown, or has expired', {
      status: 404,
    });
  }

  /** Ends a callback tool with its result. `false` means that the token is unknown, or its call had already ended. */
  async complete(token: string, result?: unknown): Promise<boolean> {
    return this.runtime.jobs.queueFor('ToolExecutor.complete').callBack(token, { result });
  }

  /** Ends a callback tool with a failure, which is not retried. */
  async fail(token: string, error: unknown): Promise<boolean> {
    return this.runtime.jobs.queueFor('ToolExecutor.fail').callBack(token, { error });
  }

  private get tools(): ReadonlyMap<string, Task> {
    // Loaded here for a testing module that was never started.
    return this.catalogue.tools ?? this.catalogue.load(this.binder.providedMethods(), this.reporter);
  }

  private async enqueue(
    kind: JobKind,
    name: string,
    input: unknown,
    options: SubmitOptions = {},
  ): Promise<{ ticket: string }> {
    const queue = this.runtime.jobs.queueFor(
      kind === 'plan' ? 'ToolExecutor.submitPlan' : 'ToolExecutor.submit',
    );
    // In a guarded method this is a write, and a retry of that method must not queue it twice.
    const attempt = runningAttempt();
    attempt?.countWrite(1);
    const { ticket = attempt?.keyFor(`submit ${kind} ${name}`, input) ?? randomUUID() } = options;
    await queue.submit({ ticket, kind, name, args: [input], idempotencyKey: randomUUID() });
    return { ticket };
  }
}

function refuseCallback(tool: Task | undefined): void {
  if (tool?.callbackWithinMs === undefined) return;
  throw new ProgrammingException(
    `The tool "${tool.name}" ends by a callback, which needs the queue; use submit or submitPlan.`,
  );
}
