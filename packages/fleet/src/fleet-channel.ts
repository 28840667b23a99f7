import type { ResilienceSnapshot } from '../../core/src/index.js';

/** One process of the fleet. */
export interface FleetMember {
  /** New at each start. */
  readonly id: string;
  readonly host: string;
  readonly pid: number;
  /** True for the process that reads the list. */
  readonly isSelf: boolean;
  /** The age of the process's last report. */
  readonly ageMs: number;
  /** A circuit's `cause` is cleaned text, and its `key` a digest. Closed circuits with a key are left out. */
  readonly snapshot: ResilienceSnapshot;
  /** What the process shares, by topic. */
  readonly topics: Readonly<Record<string, unknown>>;
  /** The report was over the size limit, so parts are missing. */
  readonly isTrimmed: boolean;
}

/** The fleet at one moment. */
export interface FleetView {
  /** This process comes first. */
  readonly live: readonly FleetMember[];
  /** Those that have stopped reporting in the last five minutes, with their last reports. */
  readonly gone: readonly FleetMember[];
  /** The store is not answering, so other processes are missing. */
  readonly isCutOff: boolean;
}

/** How the processes on one `store` see and reach each other. The dashboard is built on it. Inject it. */
export abstract class FleetChannel {
  /** Lists the processes. It never rejects, and waits half a second at most. */
  abstract read(): Promise<FleetView>;
  /** Adds JSON to each report of this process. `listen` hears what any process sends on the topic. */
  abstract share(topic: string, describe: () => unknown, listen?: (body: unknown) => void): void;
  /** Gives up to 1,000 characters of JSON to every running process, this one too. Returns true if the others will get it. */
  abstract send(topic: string, body: unknown): Promise<boolean>;
  /** Forces a breaker open, or resets it, in every running process. Returns true if the others will get it. */
  abstract setCircuit(name: string, change: 'force' | 'reset'): Promise<boolean>;
}
