// One card for each dependency, from all the processes that call it.
import { setImmediate as yieldToEventLoop } from 'node:timers/promises';
import type { ResilienceSnapshot } from '../../../module/src/index.js';
import type { DependencyCard, Health, Point, Traffic } from '../api/payload.js';
import type { Recording } from '../local/recorder.js';
import { groupBy, sumOf } from './aggregate.js';
import type { Process } from './process.js';

const MAX_CARDS = 500;
const BATCH_SIZE = 500;
const FAILING_RATE = 0.05;
/** Among many quiet processes, one nearly always has an error or two. */
const MIN_ERRORS = 3;
const BY_NAME = new Intl.Collator('en', { numeric: true });
const TONES = ['bad', 'warn', 'good'] as const;
const WORST_FIRST = ['open', 'half-open', 'closed'] as const;

type Circuit = ResilienceSnapshot['circuits'][number];
type Pool = ResilienceSnapshot['bulkheads'][number];

/** One dependency in one process. */
interface Part extends Readonly<Recording['dependencies'][number]> {
  readonly process: string;
  readonly circuits: readonly Circuit[];
  readonly bulkheads: readonly Pool[];
}

/** Returns the worst cards first. The work is done in batches, since a large fleet would block the event loop. */
export async function cardsOf(processes: readonly Process[]): Promise<DependencyCard[]> {
  const [parts, cards]: [Part[], DependencyCard[]] = [[], []];
  let done = 0;
  const pauseAfter = async ({ length }: readonly Part[]): Promise<void> => {
    if ((done += length) < BATCH_SIZE) return;
    done = 0;
    await yieldToEventLoop();
  };
  for (const process of processes) {
    const own = partsOf(process);
    parts.push(...own);
    await pauseAfter(own);
  }
  for (const [name, own] of groupBy(parts, (part) => part.name)) {
    cards.push(cardOf(name, own));
    await pauseAfter(own);
  }
  return cards
    .toSorted((a, b) => TONES.indexOf(a.tone) - TONES.indexOf(b.tone) || BY_NAME.compare(a.name, b.name))
    .slice(0, MAX_CARDS);
}

function partsOf({ name: process, snapshot, recording }: Process): Part[] {
  const circuitsByName = groupBy(snapshot.circuits, ({ name }) => name);
  const poolsByName = groupBy(snapshot.bulkheads, ({ name }) => name);
  const recorded = new Map(recording?.dependencies.map((each) => [each.name, each]));
  return [...new Set([...recorded.keys(), ...circuitsByName.keys()])].map((name) => {
    const { pools = [], traffic, forcedAt } = recorded.get(name) ?? {};
    const circuits = circuitsByName.get(name) ?? [];
    const bulkheads = [name, ...pools].flatMap((pool) => poolsByName.get(pool) ?? []);
    return { name, process, traffic, forcedAt, circuits, bulkheads };
  });
}

/** Each process is rated separately, since one that fails alone would hardly show in the fleet's error rate. */
function toneOf({ circuits, traffic }: Part, fleet: Traffic | undefined): Health {
  const isSignificant = errorRate(fleet) >= FAILING_RATE || (traffic?.recent[1] ?? 0) >= MIN_ERRORS;
  const [state, rate] = [worstState(circuits), isSignificant ? errorRate(traffic) : 0];
  if (state === 'open' || rate >= 0.5) return 'bad';
  return state === 'half-open' || rate >= FAILING_RATE ? 'warn' : 'good';
}

function errorRate(traffic: Traffic | undefined): number {
  const [calls = 0, errors = 0] = traffic?.recent ?? [];
  return errors / Math.max(1, calls);
}

const worstState = (circuits: readonly Circuit[]): Circuit['state'] | undefined =>
  WORST_FIRST.find((state) => circuits.some((circuit) => circuit.state === state));

function cardOf(name: string, parts: readonly Part[]): DependencyCard {
  const total = addTraffic(parts.flatMap(({ traffic }) => traffic ?? []));
  const tones = parts.map((part) => toneOf(part, total));
  const failing = parts.filter((_, index) => tones[index] !== 'good');
  const circuits = parts.flatMap((part) => part.circuits);
  const open = circuits.filter(({ state }) => state === 'open');
  const forced = parts.filter((part) => part.circuits.some((each) => each.forced && each.key === undefined));
  const probes = open.flatMap(({ nextProbeAt }) => nextProbeAt ?? []);
  return {
    name,
    tone: TONES.find((tone) => tones.includes(tone))!,
    processes: parts.length,
    failingIn: failing.map(({ process }) => process),
    circuit: worstState(circuits),
    openKeys: open.some(({ key }) => key === undefined) ? 0 : new Set(open.map(({ key }) => key)).size,
    forcedIn: forced.length,
    forcedAt: forced.find(({ forcedAt }) => forcedAt !== undefined)?.forcedAt,
    cause:
      (circuits.find(({ cause }) => cause !== undefined)?.cause as string | undefined) ??
      failing.find(({ traffic }) => traffic?.cause)?.traffic?.cause,
    nextProbeAt: probes.length > 0 ? Math.min(...probes) : undefined,
    traffic: total,
    pools: [
      ...groupBy(
        parts.flatMap(({ bulkheads }) => bulkheads),
        (pool) => pool.name,
      ),
    ].map(([pool, all]) => ({
      name: pool,
      running: sumOf(all, ({ running }) => running),
      queued: sumOf(all, ({ queued }) => queued),
      maxConcurrent: sumOf(all, ({ maxConcurrent }) => maxConcurrent),
      isAuto: all.some(({ auto }) => auto),
    })),
  };
}

function addTraffic(all: readonly Traffic[]): Traffic | undefined {
  if (!all[0]) return undefined;
  const addPoints = (pointIn: (traffic: Traffic) => Point): Point => {
    let [calls, errors, p95Ms] = [0, 0, 0];
    for (const traffic of all) {
      const point = pointIn(traffic);
      calls += point[0];
      errors += point[1];
      p95Ms = Math.max(p95Ms, point[2]);
    }
    return [calls, errors, p95Ms];
  };
  return {
    recent: addPoints(({ recent }) => recent),
    points: all[0].points.map((_, index) => addPoints(({ points }) => points[index]!)),
    retries: sumOf(all, ({ retries }) => retries),
    refused: sumOf(all, ({ refused }) => refused),
    fallbacks: sumOf(all, ({ fallbacks }) => fallbacks),
  };
}
