import { hostname } from 'node:os';

import { Inject, Injectable } from '@nestjs/common';
import {
  type AuditReport,
  failureContext,
  type ResilienceEvent,
  ResilienceService,
  type ResilienceSnapshot,
} from '../../../nest/src/index.js';
import { History } from './history.js';
import { QueueView } from './queue-view.js';
import { RecentFailures, rootCauseOf } from './recent-failures.js';

const MAX_DEPENDENCIES = 200;
const AUDIT_EVERY_MS = 3_000;
const WORST_FIRST = ['open', 'half-open', 'closed'] as const;
const CALL_EVENTS = new Set<ResilienceEvent['type']>(['success', 'failure', 'retry', 'fallback']);

/** What the operator has asked to see. */
export interface PageQuery {
  readonly search: string;
  readonly dependency: string;
  /** Of the dead letters, from 0. */
  readonly page: number;
}

/** Collects what the page shows. */
@Injectable()
export class DashboardState {
  private readonly histories = new Map<string, History>();
  /** The card of each guarded method. */
  private readonly dependencies = new Map<string, string>();
  private readonly failures = new RecentFailures();
  private audit: AuditReport | undefined;

  private refreshedAt = -Infinity;

  constructor(
    @Inject(ResilienceService) private readonly resilience: ResilienceService,
    @Inject(QueueView) private readonly queue: QueueView,
  ) {
    resilience.events$.subscribe((event) => {
      if (event.type === 'failure') this.failures.note(event, this.dependencyOf(event));
      if (event.type === 'error-answer') this.failures.note(event, this.blameFor(event.error));
      if (CALL_EVENTS.has(event.type)) this.historyOf(this.dependencyOf(event))?.note(event);
    });
  }

  async view({ search, dependency, page }: PageQuery): Promise<object> {
    if (performance.now() - this.refreshedAt > AUDIT_EVERY_MS) this.refreshAudit();
    const deadLetters = await this.queue.read(search, page);
    const snapshot = this.resilience.snapshot();
    const { checks, findings } = this.audit!;
    return {
      process: `${hostname()} · pid ${process.pid}`,
      store: snapshot.store,
      faults: snapshot.faults,
      outbox: snapshot.outbox,
      consumers: snapshot.consumers,
      systems: this.resilience.dependencies(),
      dependencies: [...this.histories].map(([name, history]) => this.cardOf(name, history, snapshot)),
      failures: this.failures.find(search, dependency),
      deadLetters,
      audit: { checks, findings },
    };
  }

  private blameFor(error: unknown): string | undefined {
    const context = failureContext(error);
    return context && this.dependencyOf(context);
  }

  private dependencyOf({ policy, operation }: Pick<ResilienceEvent, 'policy' | 'operation'>): string {
    if (!this.audit) this.refreshAudit();
    return this.dependencies.get(operation) ?? policy;
  }

  private refreshAudit(): void {
    this.refreshedAt = performance.now();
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
    const { cause, nextProbeAt } =
      own.find(({ state }) => state === 'open') ?? own.find(({ state }) => state !== 'closed') ?? {};
    return {
      name,
      cause: cause === undefined ? undefined : rootCauseOf(cause),
      nextProbeAt,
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
}
