import { setTimeout as sleep } from 'node:timers/promises';
import { ConfigurationError } from '../../core/src/index.js';
import { now, startTimer } from '../../platform/src/internal.js';
import { failureOf } from './data-check.js';
import type { Fault } from './fault-injector.js';
import { findingsOf } from './findings.js';
import { type Problem, problemsIn } from './problems.js';
import { REQUEST_PATTERNS } from './protocols.js';
import { RehearsalReport, type RehearsalRow, stepWithPlace } from './rehearsal-report.js';
import type { RehearseSettings } from './rehearse.options.js';
import { notRehearsed, outcomeOf, rowOf } from './rows.js';
import { type FaultPlan, RECOVERY_PAUSES_MS, Run, type RehearsalContext } from './run.js';
import type { RehearsedStep } from './steps.js';

const FAULTS: readonly Fault[] = ['down', 'hangs', 'answer lost'];
/** The least time that `beforeEach` and `check` are given. */
const MIN_HOOK_MS = 10_000;
const PROGRESS_AFTER_MS = 5_000;

/** Finds the scenario's steps, runs it once for each step and fault, and builds the report. */
export class Rehearsal {
  private readonly startedAt = now();
  /** The latest check failed, so the next run may begin on broken data. */
  private isDataBroken = false;
  private uncheckedRuns = 0;
  private latestPlan: FaultPlan | undefined;

  constructor(
    private readonly context: RehearsalContext,
    private readonly settings: RehearseSettings,
  ) {}

  async run(): Promise<RehearsalReport> {
    const baseline = await this.discoverSteps();
    const plans = baseline.steps.all.flatMap((step, index, all) => {
      const previous = all
        .slice(0, index)
        .findLast(({ call }) => call.remote.address === step.call.remote.address);
      return FAULTS.map((fault) => ({ fault, step, previous }));
    });
    const [rows, problems]: [RehearsalRow[], Problem[]] = [[], []];
    for (const plan of plans) {
      const run = await this.rehearse(plan);
      rows.push(typeof run === 'string' ? notRehearsed(plan, run) : rowOf(plan, run));
      if (typeof run !== 'string') problems.push(...problemsIn(plan, run, baseline, this.context));
      this.reportProgress(rows.length, plans.length);
    }
    return new RehearsalReport(rows, findingsOf(problems, this.settings.accept), this.uncheckedRuns);
  }

  /** The first run may differ, as it connects or fetches a token. The next two must agree. */
  private async discoverSteps(): Promise<Run> {
    let [earlier, latest] = [await this.runBaseline(), await this.runBaseline()];
    if (differenceOf(earlier, latest)) [earlier, latest] = [latest, await this.runBaseline()];
    const difference = differenceOf(earlier, latest);
    if (difference)
      throw new ConfigurationError(
        `rehearse: the scenario's steps differ between runs, as only one made ${difference.name}; put its data and caches back in beforeEach.`,
      );
    if (latest.steps.all.length > 0) return latest;
    throw new ConfigurationError(
      `rehearse: the scenario called no dependency, and got ${outcomeOf(latest.result).got}; check its request, and that no client is mocked.`,
    );
  }

  private async runBaseline(): Promise<Run> {
    const run = await this.execute(undefined);
    if (!run.result)
      throw new ConfigurationError(
        'rehearse: with no fault, the scenario did not end; if it only needs longer, raise patience.',
      );
    if ('error' in run.result) throw run.result.error;
    if (run.crashes.length > 0) throw run.crashes[0]!.error;
    if (run.checkFailure !== undefined)
      throw new ConfigurationError(`rehearse: with no fault, check failed: ${run.checkFailure}`);
    return run;
  }

  /** Returns the run, or the reason why the fault could not be injected. */
  private async rehearse(plan: FaultPlan): Promise<Run | string> {
    const { kind, address } = plan.step.call.remote;
    if (!(kind in REQUEST_PATTERNS))
      return kind === 'tcp' ? 'no watcher knows its client' : 'its client tells of it too late';
    if (!address.includes(':')) return 'it uses no TCP socket';
    for (const pauseMs of RECOVERY_PAUSES_MS) {
      await sleep(pauseMs);
      const run = await this.execute(plan);
      if (run.faultWasInjected) return run;
      if (run.steps.all.some(({ id, state }) => id === plan.step.id && state === 'done'))
        return 'no answer was seen on its socket';
    }
    return "the scenario's steps differ between runs, and it did not come this far";
  }

  private async execute(plan: FaultPlan | undefined): Promise<Run> {
    const { beforeEach, check } = this.settings;
    if (beforeEach) await this.inTime('beforeEach', beforeEach());
    if (check && this.isDataBroken) this.isDataBroken = (await this.runCheck(check, undefined)) !== undefined;
    const run = await new Run(this.context, plan).execute();
    this.latestPlan = plan;
    if (run.forbiddenAddress !== undefined)
      throw new ConfigurationError(
        `rehearse: the scenario calls ${run.forbiddenAddress}, which is not on loopback, and its writes would be repeated; if it is for tests, add it to hosts.`,
      );
    if (this.isDataBroken) this.uncheckedRuns += 1;
    else if (check) {
      run.checkFailure = await this.runCheck(
        check,
        run.result && 'value' in run.result ? run.result.value : undefined,
      );
      this.isDataBroken = run.checkFailure !== undefined;
    }
    return run;
  }

  private runCheck(check: (response: unknown) => unknown, response: unknown): Promise<string | undefined> {
    return this.inTime('check', failureOf(check, response));
  }

  /** An app that keeps its connections after an error empties the pool, and then the user's hooks wait for ever. */
  private inTime<Result>(hook: string, work: Result | Promise<Result>): Promise<Result> {
    const limitMs = Math.max(this.context.patienceMs, MIN_HOOK_MS);
    const plan = this.latestPlan;
    const run = plan
      ? `the fault "${plan.fault}" at ${stepWithPlace({ step: plan.step.name, place: plan.step.place })}`
      : 'no fault';
    const message = `rehearse: ${hook} did not finish within ${limitMs} ms, after ${run}; see whether the app keeps a connection or a lock after an error, or raise patience.`;
    return new Promise((resolve, reject) => {
      const cancel = startTimer(limitMs, () => reject(new ConfigurationError(message)));
      void Promise.resolve(work).then(resolve, reject).finally(cancel);
    });
  }

  private reportProgress(done: number, total: number): void {
    if (this.settings.onProgress) this.settings.onProgress({ done, total });
    else if (done % FAULTS.length === 0 && now() - this.startedAt > PROGRESS_AFTER_MS)
      process.stderr.write(`rehearse: step ${done / FAULTS.length} of ${total / FAULTS.length}\n`);
  }
}

function differenceOf(one: Run, other: Run): RehearsedStep | undefined {
  const onlyIn = ({ steps }: Run, { steps: others }: Run): RehearsedStep | undefined =>
    steps.all.find(({ id }) => !others.all.some((step) => step.id === id));
  return onlyIn(one, other) ?? onlyIn(other, one);
}
