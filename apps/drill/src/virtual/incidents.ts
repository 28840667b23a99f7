/** What goes wrong with the dependency, and for how long. */
export interface Incident {
  readonly seconds: number;
  /** The share of requests that get a 503. */
  readonly errors?: number;
  readonly hangs?: boolean;
  /** The share of the usual load that it can serve. It queues the rest, and serves even those that have left. */
  readonly capacity?: number;
}

export const INCIDENTS: Readonly<Record<string, Incident>> = {
  'Dead for 2 s': { seconds: 2, errors: 1 },
  'Dead for 20 s': { seconds: 20, errors: 1 },
  'Dead for 5 min': { seconds: 300, errors: 1 },
  '30% errors for 60 s': { seconds: 60, errors: 0.3 },
  '60% errors for 60 s': { seconds: 60, errors: 0.6 },
  'Hangs for 20 s': { seconds: 20, hangs: true },
  'Short of capacity for 60 s': { seconds: 60, capacity: 2 / 3 },
};
