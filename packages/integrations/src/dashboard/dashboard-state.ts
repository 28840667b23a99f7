import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { Inject, Injectable } from '@nestjs/common';
import {
  type AuditReport,
  DeadLetters,
  type ResilienceEvent,
  ResilienceService,
  type ResilienceSnapshot,
} from '../../../nest/src/index.js';
import { History } from './history.js';
import { RecentFailures } from './recent-failures.js';

const MAX_DEPENDENCIES = 200;
const SHOWN_DEAD_LETTERS = 20;
const SLOW_PARTS_EVERY_MS = 3_000;
const QUEUE_PATIENCE_MS = 200;
const WORST_FIRST = ['open', 'half-open', 'closed'] as const;
const CALL_EVENTS = new Set<ResilienceEvent['type']>(['success', 'failure', 'retry', 'fallback']);

/** Collects what the page shows. */
@Injectable()
export class DashboardState {
  private readonly histories = new Map<string, History>();
  /** The card of each guarded method. */
  private readonly dependencies = new Map<string, string>();
  private readonly failures = new RecentFailures();
  private audit: AuditReport | undefined;
  private deadLetters: object = { problem: 'Asking the queue…' };
  private refreshedAt = -Infinity;

  constructor(
    @Inject(ResilienceService) private readonly resilience: ResilienceService,
    @Inject(DeadLetters) private readonly letters: DeadLetters,
  ) {
    resilience.events$.subscribe((event) => {
      this.failures.note(event);
      if (CALL_EVENTS.has(event.type)) this.historyOf(this.dependencyOf(event))?.note(event);
    });
  }

  async view(requestId: string): Promise<object> {
    if (performance.now() - this.refreshedAt > SLOW_PARTS_EVERY_MS) await this.refreshSlowParts();
    const snapshot = this.resilience.snapshot();
    const { checks, findings } = this.audit!;
    return {
      process: `${hostname()} · pid ${process.pid}`,
      store: snapshot.store,
      faults: snapshot.faults,
      dependencies: [...this.histories].map(([name, history]) => this.cardOf(name, history, snapshot)),
      failures: this.failures.find(requestId),
      deadLetters: snapshot.hasQueue ? this.deadLetters : undefined,
      audit: { checks, findings },
    };
  }

  private dependencyOf({ policy, operation }: ResilienceEvent): string {
    if (!this.audit) this.refreshAudit();
    return this.dependencies.get(operation) ?? policy;
  }

  private refreshAudit(): void {
    this.audit = this.resilience.audit();
    for (const { operation, policy, circuitBreaker } of this.audit.operations) {
      // Methods that share a breaker call one dependency. One that nobody has called yet still gets its card.
      this.dependencies.set(operation, circuitBreaker?.name ?? policy);
      this.historyOf(circuitBreaker?.name ?? policy);
    }
  }

  private historyOf(name: string): History | undefined {
    if (!this.histories.has(name) && this.histories.size < MAX_DEPENDENCIES)
      this.histories.set(name, new History());
    return this.histories.get(name);
  }

  private cardOf(name: string, history: History, { circuits, bulkheads }: ResilienceSnapshot): object {
    const operations = this.audit!.operations.filter(
      ({ operation }) => this.dependencies.get(operation) === name,
    );
    const pools = new Set([name, ...operations.map(({ bulkhead }) => bulkhead?.name)]);
    const own = circuits.filter((circuit) => circuit.name === name);
    const keyed = own.filter(({ key }) => key !== undefined);
    return {
      name,
      circuit: WORST_FIRST.find((state) => own.some((circuit) => circuit.state === state)),
      forced: own.some(({ forced }) => forced),
      keys:
        keyed.length > 0
          ? { open: keyed.filter(({ state }) => state === 'open').length, all: keyed.length }
          : undefined,
      pools: bulkheads.filter((pool) => pools.has(pool.name)),
      seconds: history.read(),
    };
  }

  private async refreshSlowParts(): Promise<void> {
    this.refreshedAt = performance.now();
    this.refreshAudit();
    if (this.resilience.snapshot().hasQueue)
      await Promise.race([this.refreshDeadLetters(), sleep(QUEUE_PATIENCE_MS, undefined, { ref: false })]);
  }

  /** Field by field, so that no input or result can reach the page. */
  private async refreshDeadLetters(): Promise<void> {
    try {
      const [count, letters] = await Promise.all([
        this.letters.count(),
        this.letters.list({ limit: SHOWN_DEAD_LETTERS }),
      ]);
      const rows = letters.map(({ id, name, diedAt, requestId, error: { code, message, delivery } }) => ({
        id,
        name,
        diedAt,
        requestId,
        code,
        message,
        delivery,
      }));
      this.deadLetters = { count, rows };
    } catch {
      this.deadLetters = { problem: 'The queue is not answering.' };
    }
  }
}
