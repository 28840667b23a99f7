import { setTimeout as sleep } from 'node:timers/promises';
import { Redis } from 'ioredis';
import type { FlakyServer } from '../../../../libs/servers/src/flaky-server.js';
import type { startPostgres } from '../../../../libs/servers/src/postgres-server.js';
import { Crew } from '../twice/crew.js';
import type { Order, Way } from './consumer-process.js';

const OUTAGE_MS = 8_000;
const BESIDE_THE_OUTAGE = 50;
/** How long a trouble may keep the healthy work from ending before that counts as a fault. */
const HELD_UP_MS = 40_000;

export const HEALTHY = { delayMs: 100 };

export interface Stores {
  readonly redisUrl: string;
  readonly postgres: Awaited<ReturnType<typeof startPostgres>>;
  readonly giveUpAt: number;
}

export interface Result {
  readonly figures: Readonly<Record<string, number>>;
  /** Each must be 0. */
  readonly faults: Readonly<Record<string, number>>;
}

/** The drill's own side of a broker. */
export interface BrokerClient {
  sendEvents(pattern: 'order' | 'note', orders: readonly Order[]): Promise<unknown>;
  sendRequests(count: number): Promise<unknown>;
  /** Adds what has arrived since the last call. */
  collect(into: Collected): Promise<unknown>;
}

export interface Collected {
  /** The reason of each dead letter, by the event's id. */
  readonly dead: Map<number, string>;
  /** The correlation id of each request that got its answer. */
  readonly answered: Set<string>;
}

interface Setup {
  readonly way: Way;
  readonly ordersPerPhase: number;
  readonly client: BrokerClient;
  readonly dependency: FlakyServer;
  /** What the consumers connect to, as `consumer-process` takes it. */
  readonly address: string;
}

/** The phases and the counts that both brokers share. */
export class EventsDrill {
  readonly consumers: Crew<string>;
  private readonly collected: Collected = { dead: new Map(), answered: new Set() };
  private readonly faults: Record<string, number> = { lost: 0 };
  private readonly notes = new Set<number>();
  private sent = 0;

  constructor(
    private readonly stores: Stores,
    private readonly setup: Setup,
  ) {
    this.consumers = this.crewOf(setup.way);
    setup.dependency.always(HEALTHY);
  }

  crewOf(way: Way): Crew<string> {
    const { redisUrl, postgres } = this.stores;
    const { address, dependency } = this.setup;
    const script = new URL('consumer-process.js', import.meta.url);
    return new Crew(script, [way, address, redisUrl, String(postgres.port), dependency.url]);
  }

  /** Fails the drill if a step, such as starting a process, outlasts it. */
  inTime(step: Promise<unknown>): Promise<unknown> {
    const late = sleep(Math.max(0, this.stores.giveUpAt - Date.now()) + 5_000, undefined, { ref: false });
    return Promise.race([
      step,
      late.then(() => Promise.reject(new Error(`${this.setup.way} ran out of time`))),
    ]);
  }

  /** Sends orders, causes the trouble while they are being handled, and waits until each is settled. */
  async phase(trouble: () => Promise<unknown>): Promise<void> {
    const before = (await this.handled()).length;
    await this.send('order', this.setup.ordersPerPhase);
    await this.untilNone(async () => Number((await this.handled()).length === before));
    await this.inTime(trouble());
    await this.settle();
  }

  /** The dependency is down. Events of a second pattern, and requests, are sent behind the orders that wait for it. */
  async outage(meanwhile?: () => Promise<unknown>): Promise<void> {
    const { dependency, client, ordersPerPhase } = this.setup;
    await dependency.stop();
    const outage = sleep(OUTAGE_MS);
    await this.send('order', ordersPerPhase);
    await this.send('note', BESIDE_THE_OUTAGE);
    await client.sendRequests(BESIDE_THE_OUTAGE);
    await this.expectHandled('healthyEventsHeldUp', (id) => this.notes.has(id));
    this.faults.requestsUnanswered = await this.untilNone(async () => {
      await client.collect(this.collected);
      return BESIDE_THE_OUTAGE - this.collected.answered.size;
    }, HELD_UP_MS);
    await this.inTime(Promise.all([outage, meanwhile?.()]));
    await dependency.listen();
    await this.settle();
  }

  /** Counts, as the fault `name`, the events that are not handled while the trouble lasts. */
  async expectHandled(name: string, isWanted = (_id: number): boolean => true): Promise<void> {
    this.faults[name] = await this.untilNone(() => this.unhandled(isWanted), HELD_UP_MS);
  }

  async unhandled(isWanted = (_id: number): boolean => true): Promise<number> {
    const handled = new Set(await this.handled());
    return this.ids.filter((id) => isWanted(id) && !this.isPoison(id) && !handled.has(id)).length;
  }

  /** Until a process or the broker is killed, only poison may become a dead letter. */
  noteFirstCrash(): void {
    this.faults.deadBeforeAnyCrash = [...this.collected.dead.keys()].filter(
      (id) => !this.isPoison(id),
    ).length;
  }

  async handledTwice(way = this.setup.way): Promise<number> {
    const ids = await this.handled(way);
    return ids.length - new Set(ids).size;
  }

  async deliveriesPerEvent(way = this.setup.way): Promise<number> {
    const redis = new Redis(this.stores.redisUrl);
    const deliveries = await redis.get(`deliveries:${way}`).finally(() => redis.disconnect());
    return +(Number(deliveries) / (this.sent - this.notes.size)).toFixed(2);
  }

  async result(): Promise<Result> {
    const letters = [...this.collected.dead];
    return {
      figures: {
        events: this.sent,
        poison: letters.filter(([id]) => this.isPoison(id)).length,
        inDoubtAfterACrash: letters.filter(([id, reason]) => !this.isPoison(id) && reason === 'in-doubt')
          .length,
        deliveriesPerEvent: await this.deliveriesPerEvent(),
      },
      faults: { ...this.faults, handledTwice: await this.handledTwice() },
    };
  }

  private get ids(): number[] {
    return Array.from({ length: this.sent }, (_, id) => id);
  }

  private isPoison(id: number): boolean {
    return id % 100 === 99 && !this.notes.has(id);
  }

  private send(pattern: 'order' | 'note', count: number): Promise<unknown> {
    const ids = Array.from({ length: count }, () => this.sent++);
    if (pattern === 'note') for (const id of ids) this.notes.add(id);
    return this.setup.client.sendEvents(
      pattern,
      ids.map((id) => ({ id, isPoison: this.isPoison(id) })),
    );
  }

  private async settle(): Promise<void> {
    this.faults.lost = await this.untilNone(async () => {
      await this.setup.client.collect(this.collected);
      return this.sent - new Set([...(await this.handled()), ...this.collected.dead.keys()]).size;
    });
  }

  private async handled(way = this.setup.way): Promise<number[]> {
    const { pool } = this.stores.postgres;
    const { rows } = await pool.query<{ id: number }>('select id from handled where way = $1', [way]);
    return rows.map(({ id }) => id);
  }

  /** Returns 0, or the count at which it gave up. */
  private async untilNone(count: () => Promise<number>, limitMs = Infinity): Promise<number> {
    const giveUpAt = Math.min(this.stores.giveUpAt, Date.now() + limitMs);
    for (;;) {
      const left = await count();
      if (left === 0 || Date.now() > giveUpAt) return left;
      await sleep(200);
    }
  }
}
