import type { ModulesContainer } from '@nestjs/core';
import { type PolicyState, RequestFollowing, type Runtime } from '../../core/src/internal.js';
import type { Remote } from '../../ledger/src/internal.js';
import { type FeatureHooks, objectsHeldIn } from '../../nest/src/internal.js';
import { processWide } from '../../platform/src/internal.js';
import { ADAPTERS } from './adapter-list.js';
import type { ProtectClientsSettings } from './options/protection.options.js';
import { ProcessProtection, type ProtectedApp } from './process/process-protection.js';
import { CLIENTS_BY_KIND, isProtectable } from './server-kinds.js';

const shared = processWide('protection', () => ({ running: undefined as ProcessProtection | undefined }));

/** One app's `protectClients`. As a state of the runtime it ends before the watchers, whose patches lie below its own. */
export class ClientProtection implements FeatureHooks, PolicyState, ProtectedApp {
  isClosing = false;
  /** Where the app's providers are searched for clients. */
  modules: ModulesContainer | undefined;
  readonly settings: ProtectClientsSettings;
  private readonly process = (shared.running ??= new ProcessProtection(ADAPTERS));

  constructor(readonly runtime: Runtime<{ readonly protectClients?: ProtectClientsSettings | undefined }>) {
    this.settings = runtime.settings.protectClients ?? {};
    // A wait is cut only in a request that is known to have written nothing.
    runtime.stateOf(RequestFollowing);
    this.process.add(this);
  }

  /** The clients that are loaded and protected, by the names of their watchers. */
  get clients(): string[] {
    // Reading this lets the watchers patch a newly loaded client first.
    return this.runtime.watchers?.active ? this.process.clients : [];
  }

  /** The clients that are loaded in a version that no adapter knows, by the same names. */
  get unsupported(): string[] {
    return [...this.process.unsupported];
  }

  /** Whether `except` leaves this `host:port` alone. */
  isExcepted(address: string): boolean {
    return this.process.isExcepted(address);
  }

  /** Whether the calls of this dependency are protected. */
  covers({ kind, address }: Pick<Remote, 'kind' | 'address'>): boolean {
    if (!isProtectable(kind) || !this.process.hasSeen(address)) return false;
    return CLIENTS_BY_KIND[kind].some((client) => this.process.isPatched(client));
  }

  /** For a rehearsal: cuts now what a freeze of this server would cut within so long. Returns whether there was any. */
  cutFrozenWaits(address: string, withinMs: number): boolean {
    return this.process.cutFrozenWaits(address, withinMs);
  }

  onModuleInit(): Promise<void> {
    return this.findClients();
  }

  onApplicationBootstrap(): Promise<void> {
    return this.findClients();
  }

  drain(): void {
    this.isClosing = true;
    this.process.noteAppsChanged();
  }

  reset(): void {
    this.process.reset();
  }

  dispose(): void {
    this.process.delete(this);
    if (shared.running === this.process && !this.process.isInUse) shared.running = undefined;
  }

  private async findClients(): Promise<void> {
    const objects = this.modules ? [...objectsHeldIn(this.modules)] : [];
    await this.runtime.watchers?.findClients(objects);
    await this.process.findClients(objects);
  }
}
