import { detached } from '../../../core/src/index.js';
import { ProgrammingException } from '../../../errors/src/index.js';
import { Semaphore } from '../../../platform/src/internal.js';
import { STEP_PREFIX, type StepEnding, type StepRunner, UNDO_PREFIX, WAITING } from '../steps/step-runner.js';
import type { Task } from '../steps/task.js';
import type { PlanResult, StepResult } from './plan.js';

/** A step of a checked plan, with its tools and the steps after it. */
export interface PlanStep<Tool extends Task = Task> {
  readonly name: string;
  readonly tool: Tool;
  readonly compensate: Tool | undefined;
  readonly input: unknown;
  readonly optional: boolean;
  readonly needs: readonly string[];
  /** The steps that need this one. */
  readonly dependants: PlanStep<Tool>[];
}

/** Called for each change that happens in this run, and not for what an earlier run recorded. `ending` is that of a call that was made. */
export type StepListener = (
  step: PlanStep,
  status: StepResult['status'] | 'running',
  ending?: StepEnding,
) => void;

const DEFAULT_CONCURRENCY = 50;

const stepIdOf = (step: PlanStep): string => STEP_PREFIX + step.name;

function refuseDropped({ name }: PlanStep): never {
  throw new ProgrammingException(
    `The result of step "${name}" was too large to keep; return less, or raise maxBytes.`,
  );
}

/** One pass over a plan: as far as it can go now. A queued plan takes a new pass each time that it is woken. */
export class PlanScheduler {
  private readonly outcomes = new Map<PlanStep, StepResult>();
  /** In the order in which the steps ended. */
  private readonly endings = new Map<PlanStep, StepEnding>();
  private readonly results = Object.create(null) as Record<string, unknown>;
  private readonly unmetNeeds: Map<PlanStep, number>;
  private readonly semaphore: Semaphore;
  private hasFailed: boolean;
  private isUnresolved = false;

  constructor(
    private readonly steps: readonly PlanStep[],
    private readonly runner: StepRunner,
    private readonly onStep: StepListener,
    private readonly isCancelled: () => boolean,
    concurrency = DEFAULT_CONCURRENCY,
  ) {
    this.semaphore = new Semaphore(() => concurrency);
    this.unmetNeeds = new Map(steps.map((step) => [step, step.needs.length]));
    this.hasFailed = runner.isUndoing;
  }

  async runPlan(): Promise<PlanResult | typeof WAITING> {
    const recalled = this.steps.flatMap((step) => {
      const ending = this.runner.recall(stepIdOf(step), step.tool);
      return ending ? [{ step, ending }] : [];
    });
    for (const { step, ending } of recalled.toSorted((a, b) => a.ending.order - b.ending.order))
      this.end(step, ending);
    const hadFailed = this.hasFailed;
    await this.runAll(this.unfinished().filter((step) => this.unmetNeeds.get(step) === 0));

    if (!hadFailed && this.runner.isPastDeadline && (await this.expire()) === WAITING) return WAITING;
    if (this.runner.isCancelled || (this.isCancelled() && this.unfinished().length > 0))
      this.hasFailed = true;
    if (!this.hasFailed)
      return this.unfinished().length > 0 && !this.runner.hasExpired ? WAITING : this.result();
    if ((await this.abandonUnfinished()) === WAITING) return WAITING;
    if (!this.isUnresolved && (await detached(() => this.compensate())) === WAITING) return WAITING;
    return this.result();
  }

  private unfinished(): PlanStep[] {
    return this.steps.filter((step) => !this.endings.has(step));
  }

  /** Ends the steps that have begun. The plan stands if all that are required have succeeded. */
  private async expire(): Promise<typeof WAITING | undefined> {
    await this.runner.expire();
    if ((await this.abandonUnfinished()) === WAITING) return WAITING;
    this.hasFailed ||= this.unfinished().some(({ optional }) => !optional);
    return undefined;
  }

  private async runAll(steps: readonly PlanStep[]): Promise<void> {
    const runs = steps.map(async (step) => this.runAll(await this.semaphore.run(() => this.runStep(step))));
    // Settled first: if the queue fails under one step, the others must not be left running unwatched.
    await Promise.allSettled(runs);
    await Promise.all(runs);
  }

  /** Returns the steps that are ready now. */
  private async runStep(step: PlanStep): Promise<PlanStep[]> {
    if (this.hasFailed || this.isCancelled() || this.runner.isPastDeadline) return [];
    const { input } = step;
    // Announced only if it really starts, and not each time that a waiting step is looked at.
    const tool: Task = {
      ...step.tool,
      compensate: step.compensate?.name,
      invoke: (args, options) => {
        this.onStep(step, 'running');
        return step.tool.invoke(args, options);
      },
    };
    const ending = await this.runner.run(stepIdOf(step), tool, () => [
      typeof input === 'function' ? (input as (results: object) => unknown)(this.results) : input,
    ]);
    if (ending === WAITING) return [];
    const ready = this.end(step, ending);
    this.onStep(step, this.outcomes.get(step)!.status, ending);
    return ready;
  }

  /** Returns the steps whose needs have all ended now. */
  private end(step: PlanStep, ending: StepEnding): PlanStep[] {
    this.endings.set(step, ending);
    if (ending.ok) {
      if (ending.isResultDropped)
        Object.defineProperty(this.results, step.name, { enumerable: true, get: () => refuseDropped(step) });
      else this.results[step.name] = ending.result;
      this.outcomes.set(step, { status: 'succeeded', result: ending.result });
    } else {
      const isUnknown = ending.isInDoubt && !step.tool.idempotent;
      this.outcomes.set(step, {
        status: isUnknown ? 'unknown' : 'failed',
        error: ending.error,
        ...(ending.isInDoubt && !isUnknown && { mayHaveHappened: true }),
      });
      this.hasFailed ||= !step.optional;
      this.isUnresolved ||= isUnknown && !step.optional;
    }
    return this.unmetNeeds.get(step) === 0 ? this.releaseDependants(step) : [];
  }

  /** A deploy may add a need to a step that has ended. The steps after that one then wait for the new need too. */
  private releaseDependants(step: PlanStep): PlanStep[] {
    const [released, ready]: [PlanStep[], PlanStep[]] = [[step], []];
    for (const { dependants } of released) {
      for (const dependant of dependants) {
        const unmet = this.unmetNeeds.get(dependant)! - 1;
        this.unmetNeeds.set(dependant, unmet);
        if (unmet === 0) (this.endings.has(dependant) ? released : ready).push(dependant);
      }
    }
    return ready;
  }

  /** A step that awaits its callback is still running, and is waited for. */
  private async abandonUnfinished(): Promise<typeof WAITING | undefined> {
    for (const step of this.unfinished()) {
      const ending = await this.runner.abandon(stepIdOf(step), step.tool);
      if (ending === WAITING) return WAITING;
      if (!ending) continue;
      this.end(step, ending);
      this.onStep(step, this.outcomes.get(step)!.status);
    }
    return undefined;
  }

  private async compensate(): Promise<typeof WAITING | undefined> {
    for (const [step, ending] of [...this.endings].toReversed()) {
      const { compensate } = step;
      if (!compensate || !(ending.ok || (ending.isInDoubt && step.tool.idempotent))) continue;

      const stepId = UNDO_PREFIX + step.name;
      const recalled = this.runner.recall(stepId, compensate);
      const undoing =
        recalled ??
        (await this.runner.run(stepId, compensate, () => [
          { input: ending.args[0], result: ending.ok ? ending.result : undefined },
        ]));
      if (undoing === WAITING) return WAITING;
      const outcome: StepResult = undoing.ok
        ? { status: 'compensated' }
        : {
            status: 'compensation-failed',
            error: ending.ok ? undoing.error : ending.error,
            compensationError: undoing.error,
          };
      this.outcomes.set(step, { ...this.outcomes.get(step), ...outcome });
      if (!recalled) this.onStep(step, outcome.status, undoing);
    }
    return undefined;
  }

  private result(): PlanResult {
    for (const step of this.unfinished()) this.onStep(step, 'skipped');
    const isWhole = this.steps.every((step) => this.endings.get(step)?.ok);
    const unlessUnresolved = this.hasFailed ? 'failed' : isWhole ? 'succeeded' : 'partial';
    return {
      status: this.isUnresolved ? 'unresolved' : unlessUnresolved,
      steps: Object.fromEntries(
        this.steps.map((step) => [step.name, this.outcomes.get(step) ?? { status: 'skipped' }]),
      ),
    };
  }
}
