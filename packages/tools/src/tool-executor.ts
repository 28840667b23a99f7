import * as z from 'zod/mini';
import { currentTenant } from '../../core/src/internal.js';
import type { JobStatus, Plan, PlanResult, ToolSignatures } from '../../durable/src/index.js';
import {
  type InputAnd,
  keyFieldsOf,
  planJob,
  planScheduleShape,
  type ResultOf,
  runDirectly,
  type RunPlanOptions,
  scheduleFieldsOf,
  scheduleShape,
  type Task,
  type UntypedTools,
} from '../../durable/src/internal.js';
import { ApplicationException, ConfigurationError, ProgrammingException } from '../../errors/src/index.js';
import { jobsFeature, type JobsLifecycle } from '../../jobs/src/internal.js';
import type { FeatureContext } from '../../nest/src/internal.js';
import { parseOptions, settingsObject } from '../../options/src/internal.js';
import { type CheckedStep, checkPlan } from './plan/check-plan.js';
import { submitJob, type SubmitOptions, type SubmitPlanOptions } from './submit-job.js';
import { checkInput } from './tool/input-schema.js';
import { callTool, findTool, lookUp, ToolCatalogue, type ToolTask } from './tool/tool-catalogue.js';
import { createOffer, pickTools, type ToolOffer } from './tool/tool-offer.js';

// These refuse any other option by name. Each value is checked where it is used.
const callSchema = settingsObject({ signal: z.unknown() });
const runSchema = settingsObject({ signal: z.unknown(), concurrency: z.unknown() });
const submitShape = { ticket: z.unknown(), transaction: z.unknown() };
const submitSchema = settingsObject({ ...submitShape, ...scheduleShape });
const submitPlanSchema = settingsObject({ ...submitShape, ...planScheduleShape });

/** Calls tools and runs plans, now or through the queue. Give it your tools' signatures to have their inputs and results typed. */
export class ToolExecutor<Tools extends ToolSignatures<Tools> = UntypedTools> {
  private readonly catalogue: ToolCatalogue;
  private readonly jobs: JobsLifecycle;
  /** Ids that were offered in a constructor, to be checked once the tools are known. */
  private readonly offeredBeforeStart: string[] = [];

  /** @internal */
  constructor(private readonly app: FeatureContext) {
    this.catalogue = app.runtime.stateOf(ToolCatalogue);
    this.jobs = app.get(jobsFeature);
  }

  onModuleInit(): void {
    pickTools(this.catalogue.load(this.app), this.offeredBeforeStart.splice(0));
    for (const name of this.catalogue.plans.keys())
      this.jobs.queue?.define('plan', name, ([input]) => planJob(name, this.stepsOf(name, input), this.app));
  }

  /** The tools that a model may see and call. Whatever it asks for, it reaches no other. */
  offer(ids: readonly (keyof Tools & string)[]): ToolOffer {
    if (!Array.isArray(ids))
      throw new ConfigurationError("ToolExecutor.offer: give a list of ids, such as offer(['find_order']).");
    const chosen = Array.from<string>(ids);
    if (this.catalogue.tools) pickTools(this.catalogue.tools, chosen);
    else this.offeredBeforeStart.push(...chosen);
    return createOffer(() => pickTools(this.tools, chosen));
  }

  /** Waits for the tool's result. A failure is a `ToolExecutionException`. */
  async call<Id extends keyof Tools & string>(
    id: Id,
    ...[input, options = {}]: InputAnd<Tools[Id], { readonly signal?: AbortSignal }>
  ): Promise<ResultOf<Tools[Id]>> {
    parseOptions(callSchema, options, 'ToolExecutor.call');
    const tool = findTool(this.tools, id);
    refuseCallback(tool);
    return (await callTool(tool, input, options.signal)) as ResultOf<Tools[Id]>;
  }

  /** Runs a graph of steps, and undoes them if a required one fails. It rejects only for a plan that cannot run. */
  async run<const Steps extends Record<string, keyof Tools & string>>(
    plan: Plan<Tools, Steps>,
    options: RunPlanOptions = {},
  ): Promise<PlanResult<Tools, Steps>> {
    parseOptions(runSchema, options, 'ToolExecutor.run');
    const steps = checkPlan(plan, this.tools, 'ToolExecutor.run');
    for (const { tool, compensate } of steps) for (const task of [tool, compensate]) refuseCallback(task);
    await checkGivenInputs(steps);
    return (await runDirectly(steps, options, this.app)) as PlanResult<Tools, Steps>;
  }

  /** Resolves once the call is stored in the queue. */
  async submit<Id extends keyof Tools & string>(
    id: Id,
    ...[input, options = {}]: InputAnd<Tools[Id], SubmitOptions>
  ): Promise<{ ticket: string }> {
    const place = 'ToolExecutor.submit';
    const tool = findTool(this.tools, id);
    const { queue = {} } = tool;
    const given = parseOptions(submitSchema, options, place);
    const schedule = scheduleFieldsOf({ ...given, priority: given.priority ?? queue.priority }, place);
    // Read before any wait, since the caller may go on to switch its tenant.
    const tenant = currentTenant(this.app.runtime);
    // Stored as it was given, since what a schema makes of it may be no JSON.
    const checked = tool.input ? await checkInput(tool.input, input) : input;
    const fields = {
      kind: 'tool' as const,
      name: id,
      tenant,
      ...schedule,
      ...keyFieldsOf(id, queue, checked),
    };
    return submitJob(this.app, fields, input, options, place);
  }

  /** The same for a plan in `plans`. It records each finished step, and survives a restart. */
  async submitPlan(
    name: string,
    input?: unknown,
    options: SubmitPlanOptions = {},
  ): Promise<{ ticket: string }> {
    const place = 'ToolExecutor.submitPlan';
    const schedule = scheduleFieldsOf(parseOptions(submitPlanSchema, options, place), place);
    const tenant = currentTenant(this.app.runtime);
    await checkGivenInputs(this.stepsOf(name, input));
    return submitJob(this.app, { kind: 'plan', name, tenant, ...schedule }, input, options, place);
  }

  /** Where a submitted call has got to. An unknown or expired ticket is a 404 `UNKNOWN_TICKET`. */
  async status<Result = unknown>(ticket: string): Promise<JobStatus<Result>> {
    const status = await this.jobs.queueFor('ToolExecutor.status').status(ticket);
    if (status) return status as JobStatus<Result>;
    throw unknownTicket();
  }

  /** Ends a waiting job, or aborts a running one. A plan is undone. `false` means that it had already ended. */
  async cancel(ticket: string): Promise<boolean> {
    const isInTime = await this.jobs.queueFor('ToolExecutor.cancel').cancel(ticket);
    if (isInTime === undefined) throw unknownTicket();
    return isInTime;
  }

  /** Ends a callback tool with its result. `false` means that the token is unknown, or its call had already ended. */
  async complete(token: string, result?: unknown): Promise<boolean> {
    return this.jobs.queueFor('ToolExecutor.complete').callBack(token, { result });
  }

  /** Ends a callback tool with a failure, which is not retried. */
  async fail(token: string, error: unknown): Promise<boolean> {
    return this.jobs.queueFor('ToolExecutor.fail').callBack(token, { error });
  }

  private get tools(): ReadonlyMap<string, ToolTask> {
    // Loaded here for a testing module that was never started.
    return this.catalogue.tools ?? this.catalogue.load(this.app);
  }

  private stepsOf(plan: string, input: unknown): CheckedStep[] {
    const makePlan = lookUp(this.catalogue.plans, 'plan', plan, 'ToolExecutor.submitPlan');
    return checkPlan(makePlan(input as never), this.tools, `The plan "${plan}"`);
  }
}

/** An input that is a function of earlier results can only be checked when its step starts. */
async function checkGivenInputs(steps: readonly CheckedStep[]): Promise<void> {
  for (const { tool, input } of steps)
    if (tool.input && typeof input !== 'function') await checkInput(tool.input, input);
}

function unknownTicket(): ApplicationException {
  return new ApplicationException('UNKNOWN_TICKET', 'The ticket is unknown, or has expired', { status: 404 });
}

function refuseCallback(tool: Task | undefined): void {
  if (tool?.callbackWithinMs === undefined) return;
  throw new ProgrammingException(
    `The tool "${tool.name}" ends by a callback, which needs the queue; use submit or submitPlan.`,
  );
}
