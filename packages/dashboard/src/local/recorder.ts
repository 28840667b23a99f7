import { Inject, Injectable } from '@nestjs/common';
import { LRUCache } from 'lru-cache/raw';
import {
  type AuditReport,
  type Dependency,
  failureContext,
  FleetChannel,
  type ResilienceEvent,
  ResilienceService,
} from '../../../module/src/index.js';
import type { ProtectionAction, RecentProtection, Traffic } from '../api/payload.js';
import { truncate } from './error-text.js';
import { History } from './history.js';
import { RecentCounts } from './recent-counts.js';
import { type FoundFailures, keyOf, RecentFailures, type Search } from './recent-failures.js';

/** The number is the format version of `Recording` and `DashboardMessage`. */
export const TOPIC = 'dashboard-1';

const MAX_DEPENDENCIES = 200;
const MAX_SYSTEMS = 50;
const MAX_NAMES_PER_SYSTEM = 10;
const AUDIT_EVERY_MS = 3_000;
const RESEND_SEARCH_MS = 5_000;
const CARD_EVENTS = new Set<ResilienceEvent['type']>(['success', 'failure', 'retry', 'fallback', 'circuit']);

/** What one process adds to its snapshot for the page. */
export interface Recording {
  readonly dependencies: readonly {
    readonly name: string;
    /** The bulkheads whose names differ from the dependency's. */
    readonly pools?: readonly string[] | undefined;
    readonly traffic?: Traffic | undefined;
    /** When an operator forced its circuit. */
    readonly forcedAt?: number | undefined;
  }[];
  readonly failures: FoundFailures;
  /** The requests that were shed in the last 30 seconds. */
  readonly shed: number;
  /** The 5xx responses of the last 30 seconds that no dependency's card explains. */
  readonly faultyAnswers: readonly (readonly [what: string, count: number])[];
  /** What `protectClients` did in the last 30 seconds. */
  readonly protections?: readonly RecentProtection[];
  readonly systems: readonly Dependency[];
}

/** What the process that serves a page broadcasts to the fleet. */
export interface DashboardMessage {
  readonly search?: Search;
  readonly forced?: { readonly name: string; readonly at: number };
}

/** Follows this process's events, and shares what the page needs with the fleet. */
@Injectable()
export class Recorder {
  private readonly failures = new RecentFailures();
  /** The searches that any process has broadcast, so that load-balanced polls do not each send them again. */
  private readonly sentSearches = new LRUCache<string, true>({ max: 100, ttl: RESEND_SEARCH_MS });
  private readonly histories = new Map<string, History>();
  /** The card of each guarded method. */
  private readonly cards = new Map<string, string>();
  private readonly pools = new Map<string, string[]>();
  private readonly forcedAt = new Map<string, number>();
  private readonly shed = new RecentCounts();
  private readonly serverErrors = new RecentCounts();
  /** By action and address, with a space between. */
  private readonly protections = new RecentCounts();
  private latestAudit: AuditReport | undefined;
  private auditedAt = -Infinity;

  constructor(
    @Inject(ResilienceService) private readonly resilience: ResilienceService,
    @Inject(FleetChannel) private readonly channel: FleetChannel,
  ) {
    resilience.events$.subscribe((event) => this.record(event));
    channel.share(
      TOPIC,
      () => this.read(),
      (message) => this.onMessage(message as DashboardMessage),
    );
  }

  audit(): AuditReport {
    if (performance.now() - this.auditedAt <= AUDIT_EVERY_MS) return this.latestAudit!;
    this.auditedAt = performance.now();
    this.latestAudit = this.resilience.audit();
    for (const { operation, policy, circuitBreaker, bulkhead } of this.latestAudit.operations) {
      // Methods that share a breaker call one dependency. One that nobody has called yet still gets its card.
      const name = circuitBreaker?.name ?? policy;
      this.cards.set(operation, name);
      if (this.historyOf(name) && bulkhead && bulkhead.name !== name)
        this.pools.set(name, [...new Set([...(this.pools.get(name) ?? []), bulkhead.name])]);
    }
    return this.latestAudit;
  }

  /** Each process searches its own memory, and puts what it finds in its next reports. */
  searchFleet(search: Search): void {
    const isNew = !this.sentSearches.has(keyOf(search));
    this.failures.search(search);
    if (!isNew) return;
    this.sentSearches.set(keyOf(search), true);
    // A search that is too long to send could match no request id.
    this.channel.send(TOPIC, { search } satisfies DashboardMessage).catch(() => undefined);
  }

  private record(event: ResilienceEvent): void {
    if (event.type === 'failure') this.failures.record(event, this.cardOf(event));
    if (CARD_EVENTS.has(event.type)) this.historyOf(this.cardOf(event))?.record(event);
    if (event.type === 'circuit' && event.key === undefined && event.from === 'open')
      this.forcedAt.delete(event.policy);
    if (event.type === 'rejected' && event.reason === 'shed') this.shed.add('');
    if (event.type === 'protection') this.protections.add(`${event.action} ${event.address}`);
    if (event.type !== 'error-answer') return;

    const context = failureContext(event.error);
    this.failures.record(event, context && this.cardOf(context));
    const isExplained =
      event.code === 'SERVICE_BUSY' || (context !== undefined && event.kind !== 'programming');
    if (event.status >= 500 && !isExplained)
      this.serverErrors.add(`${truncate(event.operation)} answered ${event.status}`);
  }

  private onMessage({ search, forced }: DashboardMessage): void {
    if (search) {
      this.sentSearches.set(keyOf(search), true);
      this.failures.search(search);
    }
    if (forced && this.histories.has(forced.name)) this.forcedAt.set(forced.name, forced.at);
  }

  private read(): Recording {
    if (!this.latestAudit) this.audit();
    return {
      dependencies: [...this.histories].map(([name, history]) => ({
        name,
        pools: this.pools.get(name),
        traffic: history.read(),
        forcedAt: this.forcedAt.get(name),
      })),
      failures: this.failures.read(),
      shed: this.shed.read()[0]?.[1] ?? 0,
      faultyAnswers: this.serverErrors.read(),
      protections: this.protections.read().map(([name, times]) => {
        const [action, ...address] = name.split(' ');
        return { action: action as ProtectionAction, address: address.join(' '), times };
      }),
      systems: this.resilience.dependencies().slice(0, MAX_SYSTEMS).map(shorten),
    };
  }

  private cardOf({ policy, operation }: Pick<ResilienceEvent, 'policy' | 'operation'>): string {
    if (!this.latestAudit) this.audit();
    return this.cards.get(operation) ?? policy;
  }

  private historyOf(name: string): History | undefined {
    if (!this.histories.has(name) && this.histories.size < MAX_DEPENDENCIES)
      this.histories.set(name, new History());
    return this.histories.get(name);
  }
}

const shorten = (system: Dependency): Dependency => ({
  ...system,
  guardedBy: system.guardedBy.slice(0, MAX_NAMES_PER_SYSTEM),
  unguardedAt: system.unguardedAt.slice(0, MAX_NAMES_PER_SYSTEM),
});
