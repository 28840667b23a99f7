// One card for each dependency, from all the processes that call it.
import { setImmediate as letOthersRun } from 'node:timers/promises';
import type { ResilienceSnapshot } from '../../../module/src/index.js';
import type { Point, Traffic } from '../local/history.js';
import type { Recording } from '../local/recorder.js';
import { groupBy, type Process, sumOf } from './process.js';

const MAX_CARDS = 500;
const PARTS_PER_TURN = 500;
const FAILING_SHARE = 0.05;
/** Among many quiet processes, one nearly always has an error or two. */
const ERRORS_TO_STAND_OUT = 3;
const BY_NAME = new Intl.Collator('en', { numeric: true });
const TONES = ['bad', 'warn', 'good'] as const;
const WORST_FIRST = ['open', 'half-open', 'closed'] as const;

type Tone = (typeof TONES)[number];
type Circuit = ResilienceSnapshot['circuits'][number];
type Pool = ResilienceSnapshot['bulkheads'][number];

/** One dependency in one process. */
interface Part extends Readonly<Recording['dependencies'][number]> {
  readonly process: string;
  readonly circuits: readonly Circuit[];
  readonly bulkheads: readonly Pool[];
}

export interface Card {
  readonly name: string;
  readonly tone: Tone;
  /** How many processes call it, and the names of those in which it is failing. */
  readonly processes: number;
  readonly failingIn: readonly string[];
  readonly circuit: Circuit['state'] | undefined;
  /** How many keys' circuits are open, if the main one is not. */
  readonly openKeys: number;
  /** In how many processes it is forced open, and when an operator did that. */
  readonly forcedIn: number;
  readonly forcedAt: number | undefined;
  readonly cause: string | undefined;
  readonly nextProbeAt: number | undefined;
  readonly traffic: Traffic | undefined;
  readonly pools: readonly object[];
}

/** The worst come first. A large fleet takes long enough to hold up the app's requests, so it is done in turns. */
export async function cardsOf(processes: readonly Process[]): Promise<Card[]> {
  const [parts, cards]: [Part[], Card[]] = [[], []];
  let done = 0;
  const pauseAfter = async ({ length }: readonly Part[]): Promise<void> => {
    if ((done += length) < PARTS_PER_TURN) return;
    done = 0;
    await letOthersRun();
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

/** By the process, since one that fails alone would hardly show in the fleet's share of errors. */
function toneOf({ circuits, traffic }: Part, fleet: Traffic | undefined): Tone {
  const counts = errorShare(fleet) >= FAILING_SHARE || (traffic?.recent[1] ?? 0) >= ERRORS_TO_STAND_OUT;
  const [state, share] = [worstState(circuits), counts ? errorShare(traffic) : 0];
  if (state === 'open' || share >= 0.5) return 'bad';
  return state === 'half-open' || share >= FAILING_SHARE ? 'warn' : 'good';
}

function errorShare(traffic: Traffic | undefined): number {
  const [calls = 0, errors = 0] = traffic?.recent ?? [];
  return errors / Math.max(1, calls);
}

const worstState = (circuits: readonly Circuit[]): Circuit['state'] | undefined =>
  WORST_FIRST.find((state) => circuits.some((circuit) => circuit.state === state));

function cardOf(name: string, parts: readonly Part[]): Card {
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
