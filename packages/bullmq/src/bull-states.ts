import type { Queue } from 'bullmq';
import type { Cluster, Redis } from 'ioredis';
import type { StoreState } from '../../durable/src/internal.js';
import { type BullJob, jobIdOf, ticketOf } from './bull-job.js';

/** BullMQ runs jobs with no priority first, so each of ours has one. A stalled job, or one of 0.3.0, is `waiting`. */
const BULL_STATES = {
  ready: ['waiting', 'prioritized'],
  parked: ['waiting-children'],
  delayed: ['delayed'],
  claimed: ['active'],
  finished: ['completed'],
  dead: ['failed'],
} as const;
const STORE_STATES = new Map(
  Object.entries(BULL_STATES).flatMap(([ours, bulls]) =>
    bulls.map((state): [string, StoreState] => [state, ours as StoreState]),
  ),
);

/** BullMQ leaves a due job among the delayed until a worker is free. Their score is a time, with 12 more bits for order. */
const lastDueScore = (): number => (Date.now() + 1) * 2 ** 12 - 1;

/** Reads BullMQ's states as ours. */
export class BullStates {
  constructor(
    private readonly client: Redis | Cluster,
    private readonly queue: Queue<BullJob>,
  ) {}

  async stateOf(ticket: string): Promise<StoreState | undefined> {
    const state = await this.queue.getJobState(jobIdOf(ticket));
    if (state === 'delayed') {
      const score = await this.client.zscore(this.queue.toKey('delayed'), jobIdOf(ticket));
      if (Number(score) <= lastDueScore()) return 'ready';
    }
    return state === 'unknown' ? undefined : (STORE_STATES.get(state) ?? 'ready');
  }

  async count(states: readonly StoreState[]): Promise<number> {
    const dueSign = Number(states.includes('ready')) - Number(states.includes('delayed'));
    const [stored, due] = await Promise.all([
      this.queue.getJobCountByTypes(...states.flatMap((state) => BULL_STATES[state])),
      dueSign && this.client.zcount(this.queue.toKey('delayed'), 0, lastDueScore()),
    ]);
    // A worker may have moved some between the two reads.
    return Math.max(0, stored + dueSign * due);
  }

  async listTickets(state: StoreState, limit: number): Promise<string[]> {
    return (await this.queue.getRanges([...BULL_STATES[state]], 0, limit - 1)).slice(0, limit).map(ticketOf);
  }
}
