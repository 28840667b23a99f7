import type Opossum from 'opossum';

/** `'closed'` lets calls through, `'open'` refuses them, and `'half-open'` lets a few probes through. */
export type CircuitState = 'closed' | 'open' | 'half-open';

/** A running circuit breaker. */
export interface CircuitHandle {
  readonly state: CircuitState;
  /** An opossum breaker that mirrors the state, statistics and events, for metrics. Only read it. */
  readonly opossum: Opossum;
  /** Opens the circuit and keeps it open until `reset()`. */
  forceOpen(): void;
  /** Closes the circuit and forgets past calls. */
  reset(): void;
}

/** One circuit at one moment. */
export interface CircuitSnapshot {
  readonly name: string;
  /** Which circuit, where the breaker has one per key. */
  readonly key: string | undefined;
  readonly state: CircuitState;
  readonly forced: boolean;
  /** The calls in the present window, and how many of them failed. */
  readonly calls: number;
  readonly failures: number;
  /** The failure that opened it, until it closes. It may hold secrets, so JSON leaves it out. */
  readonly cause?: unknown;
  /** When an open circuit will admit a probe, in milliseconds since 1970. */
  readonly nextProbeAt: number | undefined;
}
