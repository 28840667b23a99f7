import { randomUUID } from 'node:crypto';
import { hostname } from 'node:os';
import type { OnApplicationBootstrap, OnModuleDestroy } from '@nestjs/common';
import { ConfigurationError, type Store } from '../../core/src/index.js';
import { Breakers } from '../../core/src/internal.js';
import { errorClassName } from '../../errors/src/internal.js';
import type { FeatureContext } from '../../nest/src/internal.js';
import { read } from '../../platform/src/internal.js';
import { FleetChannel, type FleetMember, type FleetView } from './fleet-channel.js';
import type { Heartbeat } from './heartbeat.js';
import * as lazy from './fleet.lazy.js';
import type { MemberList } from './member-list.js';
import { encode, type Report, reportOf } from './report.js';

/** Three reports missed. */
const GONE_AFTER_MS = 6_500;
const MAX_MESSAGE_LENGTH = 1_000;
const CIRCUITS = 'circuits';

/** The channel over the app's store. With no store, the fleet is this process. */
export class StoreChannel extends FleetChannel implements OnApplicationBootstrap, OnModuleDestroy {
  private readonly id = randomUUID();
  private readonly describers = new Map<string, () => unknown>();
  private readonly listeners = new Map<string, (body: unknown) => void>([
    [CIRCUITS, (body) => this.obey(body)],
  ]);
  private readonly heartbeat: Heartbeat | undefined;
  private readonly members: MemberList | undefined;

  constructor(private readonly app: FeatureContext<{ store?: Store }>) {
    super();
    const { store } = app.settings;
    if (!store?.members) return;
    this.members = new lazy.MemberList(store.members);
    this.heartbeat = new lazy.Heartbeat(store.members, {
      id: this.id,
      report: () => encode(this.report()),
      receive: (message) => this.receive(message),
      onFailure: (error) => this.warn(store, error),
    });
  }

  onApplicationBootstrap(): void {
    this.heartbeat?.start();
  }

  // The earliest hook, since the app may close its client in a later one.
  async onModuleDestroy(): Promise<void> {
    await this.heartbeat?.stop();
  }

  async read(): Promise<FleetView> {
    const stored = await this.members?.read();
    const self: FleetMember = { ...this.report(), id: this.id, isSelf: true, ageMs: 0 };
    const others = (stored ?? [])
      .filter(({ id }) => id !== this.id)
      .toSorted((a, b) => a.host.localeCompare(b.host) || a.pid - b.pid);
    return {
      live: [self, ...others.filter(({ ageMs }) => ageMs <= GONE_AFTER_MS)],
      gone: others.filter(({ ageMs }) => ageMs > GONE_AFTER_MS),
      isCutOff: this.members !== undefined && stored === undefined,
    };
  }

  share(topic: string, describe: () => unknown, listen?: (body: unknown) => void): void {
    if (topic === CIRCUITS)
      throw new ConfigurationError(`FleetChannel.share: the topic "${topic}" is ours; use another.`);
    this.describers.set(topic, describe);
    if (listen) this.listeners.set(topic, listen);
  }

  async send(topic: string, body: unknown): Promise<boolean> {
    const message = JSON.stringify({ topic, body });
    if (message.length > MAX_MESSAGE_LENGTH) {
      throw new ConfigurationError(
        `FleetChannel.send: the message has ${message.length} characters; send ${MAX_MESSAGE_LENGTH} at most.`,
      );
    }
    const isSent = this.app.snapshot().store === 'up' && (await this.heartbeat?.send(message)) === true;
    if (!isSent) this.receive(message);
    return isSent;
  }

  setCircuit(name: string, change: 'force' | 'reset'): Promise<boolean> {
    return this.send(CIRCUITS, { name, change });
  }

  private report(): Report {
    const topics: Record<string, unknown> = {};
    for (const [topic, describe] of this.describers)
      this.app.runtime.events.shield(() => (topics[topic] = describe()));
    return reportOf({ host: hostname(), pid: process.pid, topics }, this.app.snapshot());
  }

  /** A message whose topic has no listener is ignored. */
  private receive(text: string): void {
    this.app.runtime.events.shield(() => {
      const { topic, body } = JSON.parse(text) as { topic: string; body: unknown };
      return this.listeners.get(topic)?.(body);
    });
  }

  private obey(command: unknown): void {
    const change = read(command, 'change');
    for (const breaker of this.app.runtime.stateOf(Breakers).registry.all()) {
      if (breaker.name !== read(command, 'name')) continue;
      if (change === 'force') breaker.handle(undefined).forceOpen();
      if (change === 'reset') breaker.handle(undefined).reset();
    }
  }

  private warn({ name }: Store, error: unknown): void {
    // An outage has its own warning.
    if (this.app.snapshot().store !== 'up') return;
    this.app.runtime.warnings.everyMinute(
      'fleet report',
      () =>
        `This process could not report to the fleet through ${name} (${errorClassName(error)}); the others do not see it.`,
    );
  }
}
