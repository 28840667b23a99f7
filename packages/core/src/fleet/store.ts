import { read } from '../classify/thrown-value.js';
import { option } from '../options/values.js';
import type { Ruling } from '../rate-limit/allowance.js';
import type { Rate } from '../rate-limit/rate-limit.options.js';

export interface LimitRequest {
  readonly id: string;
  readonly rate: Rate;
  readonly key: string;
  readonly maxWaitMs: number;
}

export type SharedRuling = Omit<Ruling, 'giveBack'> & { giveBack(): Promise<unknown> };

/** The last thing that any process decided about one circuit. */
export interface CircuitNotice {
  /** Empty for a breaker's main circuit. */
  readonly key: string;
  readonly change: 'open' | 'forced' | 'reset';
  /** How much longer an open circuit stays open. */
  readonly remainingMs: number;
  readonly id: string;
}

/** State that the processes of a fleet share. Its methods may fail or hang; the library carries on without it. */
export interface Store {
  /** What warnings call it. */
  readonly name: string;
  take(request: LimitRequest): Promise<SharedRuling>;
  /** `open` must not replace `forced`, and a reset of the main circuit clears the keyed ones. */
  announce(breaker: string, notice: CircuitNotice): Promise<unknown>;
  notices(breaker: string): Promise<CircuitNotice[]>;
}

export const storeOption = option(
  'use redisStore(client, { prefix }) from nestjs-breakwater/redis',
  (input) => (typeof read(input, 'take') === 'function' ? (input as Store) : undefined),
);
