import { setTimeout as sleep } from 'node:timers/promises';
import type { INestApplicationContext } from '@nestjs/common';
import { ConfigurationError } from '../../core/src/index.js';
import { Retries, Runtime } from '../../core/src/internal.js';
import { now } from '../../platform/src/internal.js';
import { holdClosedPort } from './closed-port.js';
import { catchCrashes } from './crashes.js';
import { findingsOf, notRehearsed, outcomeOf, rowOf } from './judge.js';
import { CARRIES_WORK } from './protocols.js';
import { type RehearsalFinding, RehearsalReport, type RehearsalRow } from './rehearsal-report.js';
import { type RehearseOptions, rehearseSettings, type RehearseSettings } from './rehearse.options.js';
import { type Plan, Run, type Setting } from './run.js';
import type { RehearsedStep } from './steps.js';
import { type Fault, Wire } from './wire.js';

const FAULTS: readonly Fault[] = ['down', 'hangs', 'answer lost'];
const QUIET_FOR_MS = 5_000;
/** A client may be waiting to connect again after the run before. */
const RECOVERY_PAUSES_MS = [0, 500, 2_000];

let isRehearsing = false;

/**
 * Runs the scenario to learn which calls it makes. Then it runs it again for each of those and each fault: the
 * dependency is down, it hangs, or its answer is lost. It repeats real writes, so use it on test data.
 */
export async function rehearse(
  app: Pick<INestApplicationContext, 'get'>,
  scenario: () => unknown,
  options: RehearseOptions = {},
): Promise<RehearsalReport> {
  const settings = rehearseSettings(options);
  if (typeof scenario !== 'function')
    throw new ConfigurationError(
      'rehearse: the scenario is no function; pass one that makes the request anew, as in () => request(server).post(…).',
    );
  if (isRehearsing)
    throw new ConfigurationError(
      'rehearse: another rehearsal is running in this process; await one before the next.',
    );
  const runtime = app.get<Runtime>(Runtime);
  const { dependencies } = runtime;
  const retries = runtime.stateOf(Retries);
  const [{ backoffScale }, crashes] = [retries, [] as unknown[]];
  const isAllowed = (address: string): boolean =>
    dependencies.isLoopback(address) ||
    !address.includes(':') ||
    [address, address.replace(/:\d+$/, '')].some((name) => settings.hosts?.includes(name));

  isRehearsing = true;
  const closed = await holdClosedPort();
  const wire = new Wire(dependencies, closed.port);
  const stopCatching = catchCrashes(crashes);
  retries.backoffScale = 0;
  try {
    return await new Rehearsal(
      { runtime, wire, scenario, crashes, isAllowed, patienceMs: settings.patience ?? 5_000 },
      settings,
    ).run();
  } finally {
    wire.stop();
    closed.release();
    stopCatching();
    runtime.reset();
    retries.backoffScale = backoffScale;
    isRehearsing = false;
  }
}

class Rehearsal {
  private readonly startedAt = now();

  constructor(
    private readonly setting: Setting,
    private readonly settings: RehearseSettings,
  ) {}

  async run(): Promise<RehearsalReport> {
    const clean = await this.learnSteps();
    const plans = clean.steps.all.flatMap((step, index, all) => {
      const after = all
        .slice(0, index)
        .findLast(({ call }) => call.remote.address === step.call.remote.address);
      return FAULTS.map((fault) => ({ fault, step, after }));
    });
    const [rows, findings]: [RehearsalRow[], RehearsalFinding[]] = [[], []];
    for (const plan of plans) {
      const run = await this.rehearse(plan);
      rows.push(typeof run === 'string' ? notRehearsed(plan, run) : rowOf(plan, run));
      if (typeof run !== 'string') findings.push(...findingsOf(plan, run, clean));
      this.tellProgress(rows.length, plans.length);
    }
    const isAccepted = ({ rule, step }: RehearsalFinding): boolean =>
      this.settings.accept?.some((known) => known.rule === rule && step.includes(known.step ?? '')) === true;
    return new RehearsalReport(
      rows,
      findings.filter((finding) => !isAccepted(finding)),
    );
  }

  /** The first run may differ, as it connects or fetches a token. The next two must agree. */
  private async learnSteps(): Promise<Run> {
    let [earlier, latest] = [await this.playClean(), await this.playClean()];
    if (differenceOf(earlier, latest)) [earlier, latest] = [latest, await this.playClean()];
    const difference = differenceOf(earlier, latest);
    if (difference)
      throw new ConfigurationError(
        `rehearse: the scenario's steps differ between runs, as only one made ${difference.name}; put its data and caches back in beforeEach.`,
      );
    if (latest.steps.all.length > 0) return latest;
    throw new ConfigurationError(
      `rehearse: the scenario called no dependency, and got ${outcomeOf(latest.ending).got}; check its request, and that no client is mocked.`,
    );
  }

  private async playClean(): Promise<Run> {
    const run = await this.play(undefined);
    if (!run.ending)
      throw new ConfigurationError(
        'rehearse: with no fault, the scenario did not end; if it only needs longer, raise patience.',
      );
    if ('error' in run.ending) throw run.ending.error;
    if (run.crashes.length > 0) throw run.crashes[0];
    return run;
  }

  /** Gives the run, or why there is none. */
  private async rehearse(plan: Plan): Promise<Run | string> {
    const { kind, address } = plan.step.call.remote;
    if (!(kind in CARRIES_WORK))
      return kind === 'tcp' ? 'no watcher knows its client' : 'its client tells of it too late';
    if (!address.includes(':')) return 'it uses no TCP socket';
    for (const pauseMs of RECOVERY_PAUSES_MS) {
      await sleep(pauseMs);
      const run = await this.play(plan);
      if (run.hasBitten) return run;
      if (run.steps.all.some(({ id, state }) => id === plan.step.id && state === 'done'))
        return 'no answer was seen on its socket';
    }
    return "the scenario's steps differ between runs, and it did not come this far";
  }

  private async play(plan: Plan | undefined): Promise<Run> {
    await this.settings.beforeEach?.();
    const run = await new Run(this.setting, plan).play();
    if (run.forbidden === undefined) return run;
    throw new ConfigurationError(
      `rehearse: the scenario calls ${run.forbidden}, which is not on loopback, and its writes would be repeated; if it is for tests, add it to hosts.`,
    );
  }

  private tellProgress(done: number, total: number): void {
    if (this.settings.onProgress) this.settings.onProgress({ done, total });
    else if (done % FAULTS.length === 0 && now() - this.startedAt > QUIET_FOR_MS)
      process.stderr.write(`rehearse: step ${done / FAULTS.length} of ${total / FAULTS.length}\n`);
  }
}

function differenceOf(one: Run, other: Run): RehearsedStep | undefined {
  const onlyIn = ({ steps }: Run, { steps: others }: Run): RehearsedStep | undefined =>
    steps.all.find(({ id }) => !others.all.some((step) => step.id === id));
  return onlyIn(one, other) ?? onlyIn(other, one);
}
