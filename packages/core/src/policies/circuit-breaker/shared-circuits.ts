import { randomUUID } from 'node:crypto';
import { LRUCache, now } from '../../../../platform/src/internal.js';
import { runInScope } from '../../context/scope.js';
import type { FleetLink } from '../../fleet/fleet-link.js';
import type { CircuitNotice } from '../../fleet/store.js';
import { type Breaker, MAX_KEYED_CIRCUITS } from './breaker.js';

// Polling needs no second connection, works on a cluster, and misses nothing during an outage.
const POLL_MS = 250;

type Unsent = Omit<CircuitNotice, 'remainingMs'> & { readonly until: number };

/** Keeps one breaker in step with the fleet's, away from the path of any call. */
export class SharedCircuits {
  private readonly unsent = new LRUCache<string, Unsent>({ max: MAX_KEYED_CIRCUITS + 1 });
  /** By key, the id of the notice that this process last obeyed or gave. */
  private known = new Map<string, string>();
  private isSyncing = false;
  private readonly timer: NodeJS.Timeout;

  constructor(
    private readonly breaker: Breaker,
    private readonly fleet: FleetLink,
  ) {
    this.timer = runInScope(undefined, () => setInterval(() => void this.sync(), POLL_MS).unref());
    breaker.onDecision = (key = '', change) => {
      if (key === '' && change === 'reset') this.unsent.clear();
      const until = now() + breaker.circuit(key || undefined).retryAfterMs;
      this.unsent.set(key, { key, change, id: randomUUID(), until });
      void this.sync();
    };
  }

  stop(): void {
    clearInterval(this.timer);
  }

  async sync(): Promise<void> {
    if (this.isSyncing || !this.fleet.isUp) return;
    this.isSyncing = true;
    await Promise.all([...this.unsent.values()].toReversed().map((notice) => this.announce(notice)));
    const notices = await this.fleet.run((store) => store.notices(this.breaker.name));
    if (notices) this.obey(notices);
    this.isSyncing = false;
  }

  private async announce(unsent: Unsent): Promise<void> {
    const { until, ...notice } = unsent;
    const remainingMs = Math.ceil(until - now());
    const isOver = notice.change === 'open' && remainingMs <= 0;
    const isDone =
      isOver ||
      (await this.fleet.run((store) =>
        store.announce(this.breaker.name, { ...notice, remainingMs }).then(() => true),
      ));
    if (!isDone) return;
    if (!isOver) this.known.set(notice.key, notice.id);
    if (this.unsent.peek(notice.key) === unsent) this.unsent.delete(notice.key);
  }

  private obey(notices: readonly CircuitNotice[]): void {
    // The main circuit's first, since its reset reaches the keyed ones.
    for (const { key, change, remainingMs, id } of notices.toSorted((a, b) => a.key.length - b.key.length)) {
      // What this process decided while it was asking is newer.
      if (this.known.get(key) === id || this.unsent.has(key)) continue;
      this.breaker.follow(key || undefined, change, remainingMs);
    }
    this.known = new Map(notices.map(({ key, id }) => [key, id]));
  }
}
