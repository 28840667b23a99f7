import { createPolicy } from 'nestjs-breakwater/core';
import { type RunUntil, seeded } from '../virtual/virtual-time.js';
import { QueueingDependency } from './queueing-dependency.js';
import type { Scene } from './scenes.js';

const TIMEOUT_MS = 2_000;
const TICK_MS = 5;

export type Limit = number | 'auto' | 'none';

/** How the calls that began in one phase went. */
export interface PhaseScore {
  /** The percentage that was answered within the timeout. */
  readonly timely: number;
  readonly medianMs: number;
}

/** Whether time and requests are simulated or real. */
export interface Stage {
  readonly runUntil: RunUntil;
  readonly send: (dependency: QueueingDependency, signal: AbortSignal) => Promise<unknown>;
}

/** Gives a score for each phase. Every limit meets the same arrivals. */
export async function playScene(
  { phases, processes = 1 }: Scene,
  limit: Limit,
  { runUntil, send }: Stage,
  seed = 1,
): Promise<PhaseScore[]> {
  const [arrivalLuck, dependency] = [seeded(seed), new QueueingDependency(phases[0]!, seeded(seed + 100))];
  const policies = Array.from({ length: processes }, () =>
    createPolicy({
      timeout: TIMEOUT_MS,
      logger: { warn: (): void => undefined },
      ...(limit !== 'none' && { bulkhead: { maxConcurrent: limit } }),
    }),
  );
  const tallies = phases.map(() => ({ calls: 0, latencies: [] as number[] }));
  let [at, phaseStart] = [0, 0];
  for (const [index, phase] of phases.entries()) {
    const tally = tallies[index]!;
    dependency.phase = phase;
    while (at < phaseStart + phase.seconds * 1_000) {
      await runUntil(Math.ceil(at / TICK_MS) * TICK_MS);
      const startedAt = Date.now();
      policies[tally.calls++ % processes]!.execute(({ signal }) => send(dependency, signal)).then(
        () => tally.latencies.push(Date.now() - startedAt),
        () => undefined,
      );
      at -= (Math.log(arrivalLuck()) * 1_000) / phase.rate((at - phaseStart) / 1_000);
    }
    phaseStart += phase.seconds * 1_000;
  }
  await runUntil(at + TIMEOUT_MS + TICK_MS);
  for (const policy of policies) policy.dispose();
  return tallies.map(({ calls, latencies }) => ({
    timely: (100 * latencies.length) / calls,
    medianMs: latencies.toSorted((a, b) => a - b)[latencies.length >> 1] ?? 0,
  }));
}
