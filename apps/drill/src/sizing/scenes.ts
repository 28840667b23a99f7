/** A stretch of time in which the dependency and the traffic stay as they are. */
export interface Phase {
  /** One with no name is not scored. */
  readonly name?: string;
  readonly seconds: number;
  /** The requests that the dependency serves at once. It queues the rest, and serves even those that have left. */
  readonly workers: number;
  /** How long one request takes it, for a random number from 0 to 1. `Infinity` is never, and takes no worker. */
  serviceMs(luck: number): number;
  /** The calls a second, so many seconds into the phase. */
  rate(second: number): number;
  /** The points that `'auto'` is known to lose here. Elsewhere it must keep its promises. */
  readonly knownLoss?: number;
}

export interface Scene {
  readonly phases: readonly Phase[];
  /** Each has a bulkhead of its own. Default 1. */
  readonly processes?: number;
}

/** 200 calls a second, to a dependency that can serve 400. */
const USUAL: Phase = { seconds: 60, workers: 20, serviceMs: (luck) => 25 + 50 * luck, rate: () => 200 };
const WARM_UP: Phase = { ...USUAL, seconds: 10 };
const MIXED: Phase = { ...USUAL, workers: 40, serviceMs: (luck) => (luck < 0.9 ? 20 : 800) };

const phase = (name: string, change: Partial<Phase> = {}): Phase => ({ ...USUAL, name, ...change });
const scene = (...phases: Phase[]): Scene => ({ phases: [WARM_UP, ...phases] });

export const SCENES: readonly Scene[] = [
  scene(phase('Capacity falls to a quarter', { workers: 5 }), phase('Capacity comes back')),
  scene(phase('Latency triples', { workers: 60, serviceMs: (luck) => 3 * USUAL.serviceMs(luck) })),
  scene(phase('It hangs', { seconds: 20, serviceMs: () => Infinity }), phase('It answers again')),
  scene(phase('Fast and slow calls', MIXED), phase('The same, short of capacity', { ...MIXED, workers: 10 })),
  scene(
    phase('Light traffic', { seconds: 30, rate: () => 5 }),
    phase('Bursts that it can work off', { rate: (second) => (second % 10 < 1 ? 1_000 : 5) }),
    phase('Bursts that it cannot', { rate: (second) => (second % 10 < 3 ? 1_000 : 5) }),
  ),
  scene(phase('Latency jumps to 1.3 s', { workers: 600, serviceMs: (luck) => 1_100 + 400 * luck })),
  scene(phase('Half the calls hang', { serviceMs: (luck) => (luck < 0.5 ? Infinity : 50) })),
  scene(phase('A tenth short of capacity', { workers: 9 })),
  scene(
    phase('A quarter, for a while', { workers: 5, seconds: 30 }),
    phase('Then slower, with room to spare', {
      workers: 600,
      serviceMs: (luck) => 300 + 300 * luck,
      knownLoss: 3,
    }),
  ),
  {
    phases: [phase('A cold start on slow calls', { workers: 600, serviceMs: (luck) => 100 + 1_700 * luck })],
  },
  scene(phase('Latency spreads out', { workers: 600, serviceMs: (luck) => 100 + 2_100 * luck })),
  { phases: [phase('A cold start, short of capacity', { workers: 5 })] },
  { ...scene(phase('A quarter, shared by four processes', { workers: 5 })), processes: 4 },
];
