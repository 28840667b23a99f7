import { setTimeout as sleep } from 'node:timers/promises';
import { Load, type Sample, type Target } from '../../../../libs/load/src/index.js';
import { CuttingProxy } from '../../../../libs/test-kit/src/cutting-proxy.js';
import type { DependencyName } from './clients.js';
import { type Scene, type SceneName, SCENES } from './scenes.js';
import type { Server } from './servers.js';

export const VARIANTS = ['alone', 'timeouts', 'protected'] as const;
export type Variant = (typeof VARIANTS)[number];

const REQUESTS_PER_SECOND = 20;
const GOOD_WITHIN_MS = 5_000;
const CALM_MS = 1_000;
/** Enough that no request waits in the load generator, even if none is answered. */
const MAX_CONNECTIONS = 500;
const WARM_UP_REQUESTS = 3;
const MIX = 'read read write read read transaction read read write read'.split(' ');

export interface Setting {
  readonly dependency: DependencyName;
  readonly primary: Server;
  readonly standby: Server;
  /** The port of each variant's app, in the order of `VARIANTS`. */
  readonly appPorts: readonly number[];
  /** How long a client waits for a response. */
  readonly patienceMs: number;
}

/** Counts of requests. */
export interface Score {
  readonly good: number;
  /** Successes that took longer than a good response may. */
  readonly late: number;
  readonly failed: number;
  readonly unanswered: number;
  /** Writes that the server made, though the client got an error. */
  readonly failedButMade: number;
  /** Writes that the server made more than once, or not at all after a success. */
  readonly wrong: number;
}

export interface Played {
  readonly dependency: DependencyName;
  readonly scene: SceneName;
  readonly outageMs: number;
  readonly scores: Readonly<Record<Variant, Score>>;
}

const kindOf = (index: number): string => MIX[index % MIX.length]!;

function scoreOf(
  samples: readonly Sample[],
  timesMade: (index: number) => number,
  patienceMs: number,
): Score {
  const score = { good: 0, late: 0, failed: 0, unanswered: 0, failedButMade: 0, wrong: 0 };
  for (const [index, { status, latencyMs }] of samples.entries()) {
    const success = latencyMs > GOOD_WITHIN_MS ? 'late' : 'good';
    const outcome = latencyMs > patienceMs ? 'unanswered' : status === 200 ? success : 'failed';
    score[outcome]++;
    if (kindOf(index) === 'read') continue;
    const made = timesMade(index);
    if (status >= 500 && made > 0) score.failedButMade++;
    if (made > 1 || (status === 200 && made === 0)) score.wrong++;
  }
  return score;
}

/** A server counts as down only if it has answered before, so each app reads from it first. */
async function connect(load: Load, dependency: DependencyName, port: number): Promise<void> {
  await load.send({ method: 'PUT', path: `/${dependency}/${port}` });
  const reads = Array.from({ length: WARM_UP_REQUESTS }, () => load.send({ path: `/${dependency}` }));
  const failure = (await Promise.all(reads)).find(({ status }) => status !== 200);
  if (failure) throw new Error(`An app could not read from ${dependency}: ${failure.status} ${failure.body}`);
}

/** All variants get the same traffic at the same time, and so meet the very same outage. */
export async function playScene(name: SceneName, setting: Setting): Promise<Played> {
  const { dependency, primary, standby, appPorts, patienceMs } = setting;
  const scene: Scene = SCENES[name];
  if (scene.hasStandby) await primary.prepareDemotion?.();
  const address = scene.hasStandby ? await CuttingProxy.start(primary.port) : undefined;
  const loads = appPorts.map((port) => new Load(port, MAX_CONNECTIONS));
  const idOf = (app: number, index: number): string => `${name}-${VARIANTS[app]}-${index}`;
  const targetOf = (app: number, index: number): Target =>
    kindOf(index) === 'read'
      ? { path: `/${dependency}` }
      : { method: 'POST', path: `/${dependency}/${kindOf(index)}/${idOf(app, index)}` };

  try {
    await Promise.all(loads.map((load) => connect(load, dependency, (address ?? primary).port)));
    const traffic = loads.map((load, app) =>
      load.atRate(REQUESTS_PER_SECOND, scene.seconds, (index) => targetOf(app, index), patienceMs),
    );
    await sleep(CALM_MS);
    const began = performance.now();
    await scene.outage({ dependency, primary, moveAddress: () => address?.switchTo(standby.port) });
    const outageMs = performance.now() - began;

    const samples = await Promise.all(traffic);
    const writes = [...(await primary.writes()), ...(await standby.writes())];
    const scores = VARIANTS.map((variant, app) => {
      const timesMade = (index: number): number => writes.filter((id) => id === idOf(app, index)).length;
      return [variant, scoreOf(samples[app]!, timesMade, patienceMs)];
    });
    return { dependency, scene: name, outageMs, scores: Object.fromEntries(scores) as Played['scores'] };
  } finally {
    for (const load of loads) load.close();
    address?.stop();
  }
}
