export const PHASES = [
  { name: 'healthy', seconds: 5, story: 'Answers take 20 ms.' },
  {
    name: 'flaky',
    seconds: 15,
    story: 'One call in ten gets a 503, and one in ten is done but its answer is lost.',
  },
  { name: 'slow', seconds: 10, story: 'Six answers in ten take 8 s.' },
  { name: 'dead', seconds: 15, story: 'Connections are refused.' },
  { name: 'recovering', seconds: 35, story: 'It is back, and answers in 200 ms.' },
] as const;

export type PhaseName = (typeof PHASES)[number]['name'];

export const CALLS_PER_SECOND = 50;
/** One call in this many is a charge; the others are reads. */
export const CHARGE_EVERY = 5;
/** An answer that takes longer is no good to the user. */
export const PATIENCE_MS = 5_000;
export const TOTAL_SECONDS = PHASES.reduce((sum, { seconds }) => sum + seconds, 0);

export function startOf(phase: PhaseName): number {
  const earlier = PHASES.slice(
    0,
    PHASES.findIndex(({ name }) => name === phase),
  );
  return earlier.reduce((sum, { seconds }) => sum + seconds, 0);
}

/** What one caller saw. */
export interface Trace {
  /** The user's calls, each under the second in which it began. */
  readonly calls: { readonly second: number; readonly latencyMs: number; readonly succeeded: boolean }[];
  /** The second in which each request went to the dependency. */
  readonly sent: number[];
}
