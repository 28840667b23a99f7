import { AsyncResource } from 'node:async_hooks';
import {
  asyncContext,
  currentScope,
  outsideCall,
  type RequestContext,
  runInScope,
  type Runtime,
  type Scope,
} from '../../../core/src/internal.js';
import { LIBRARY } from '../../../ledger/src/internal.js';
import { matchesPattern } from '../../../options/src/internal.js';
import { read, splitAddress } from '../../../platform/src/internal.js';
import { type Watcher, WatcherSet } from '../../../watchers/src/internal.js';
import type {
  ClientAdapter,
  ClientCall,
  Cut,
  Protection,
  SentCall,
  Target,
} from '../adapter/client-adapter.js';
import { type CallerHost, ContextCaller, wholeRequestOf } from '../context/context-caller.js';
import { HealthChecks } from '../context/health-checks.js';
import { type CallOrigin, LazyCall } from '../context/lazy-call.js';
import type { ProtectClientsSettings } from '../options/protection.options.js';
import { ProtectedCall } from '../rules/protected-call.js';
import type { Environment } from '../rules/server.js';
import { mostCautious, type Settings } from '../rules/settings.js';
import { ServerList } from './server-list.js';
import { unknownVersionsOf } from './unknown-versions.js';

/** An app that has the option. */
export interface ProtectedApp {
  readonly runtime: Runtime;
  readonly settings: ProtectClientsSettings;
  readonly isClosing: boolean;
}

/** The adapters and servers of one process. Its apps share them, as they share their clients' modules. */
export class ProcessProtection implements Protection, Environment, CallerHost {
  settings: Settings = mostCautious([]);
  readonly healthChecks = new HealthChecks();
  readonly unsupported = new Set<string>();
  private readonly apps = new Set<ProtectedApp>();
  private readonly adapters: readonly Watcher[];
  private readonly patches: WatcherSet;
  private readonly servers = new ServerList(this);
  /** The async context of the app's start, which has none of the app's own stores of any request. */
  private readonly startContext = new AsyncResource('BreakwaterProtection');

  constructor(adapters: readonly ClientAdapter[]) {
    this.adapters = adapters.map((adapter) => adapter(this));
    const unknown = this.adapters.map((each) =>
      unknownVersionsOf(each, (name) => this.noteUnsupported(name)),
    );
    this.patches = new WatcherSet([...this.adapters, ...unknown, this.healthChecks.watcher], asyncContext);
  }

  get isInUse(): boolean {
    return this.apps.size > 0;
  }

  get isClosing(): boolean {
    return [...this.apps].every((app) => app.isClosing);
  }

  get clients(): string[] {
    return [...new Set(this.patches.active)].filter((name) => name !== this.healthChecks.watcher.name);
  }

  readonly outsideCallers = (work: () => void): void =>
    this.startContext.runInAsyncScope(() => runInScope(undefined, () => outsideCall(work)));

  begin(target: Target): ClientCall | undefined {
    const scope = currentScope();
    const server = this.isLeftAlone(scope) ? undefined : this.servers.of(target);
    return (
      server && new ProtectedCall(target, server, new ContextCaller(scope, this, scope?.ledger?.failedStep))
    );
  }

  track(target: Target, cut: Cut | undefined): SentCall | undefined {
    const scope = currentScope();
    // Whose request it is matters only if the call fails or is slow.
    const server = isLibrarys(scope) ? undefined : this.servers.of(target);
    return server && new LazyCall(target, scope, server, this, cut);
  }

  callFrom({ target, scope, earlierFailure, sentAt }: CallOrigin): ClientCall | undefined {
    const server = this.isLeftAlone(scope) ? undefined : this.servers.of(target);
    const caller = runInScope(scope, () => new ContextCaller(scope, this, earlierFailure));
    return server && new ProtectedCall(target, server, caller, sentAt);
  }

  noteAnswer(target: Target): void {
    this.servers.of(target)?.noteAnswer();
  }

  noteUnsupported(client: string): void {
    this.unsupported.add(client);
  }

  runtimesOf(request: RequestContext | undefined): Runtime[] {
    const app = this.appOf(request);
    return (app ? [app] : [...this.apps]).map(({ runtime }) => runtime);
  }

  isExcepted(address: string): boolean {
    return this.settings.except.some((pattern) => matchesPattern(pattern, splitAddress(address)));
  }

  /** Unlike `clients`, this looks for no newly loaded ones. */
  isPatched(client: string): boolean {
    return this.patches.isActive(client);
  }

  /** Whether an adapter has reported a call to it. Local sockets have one address, so they cannot be told apart. */
  hasSeen(address: string): boolean {
    return address.includes(':') ? this.servers.byKey.has(address) : !this.isExcepted(address);
  }

  cutFrozenWaits(address: string, withinMs: number): boolean {
    const server = this.settings.frozenAfterMs < withinMs ? this.servers.byKey.get(address) : undefined;
    return server?.freezeDetector.skipAhead() === true;
  }

  findClients(objects: Iterable<object>): Promise<void> {
    return this.patches.findClients(objects);
  }

  add(app: ProtectedApp): void {
    this.apps.add(app);
    this.noteAppsChanged();
    this.patches.scan();
  }

  delete(app: ProtectedApp): void {
    this.apps.delete(app);
    this.noteAppsChanged();
    if (this.isInUse) return;
    this.servers.byKey.clear();
    this.patches.stop();
  }

  /** Also for an app that has begun to close. */
  noteAppsChanged(): void {
    this.patches.users = this.apps.size;
    if (this.isInUse) this.settings = mostCautious([...this.apps].map(({ settings }) => settings));
    for (const [key, server] of this.servers.byKey.entries()) {
      if (this.isExcepted(key)) this.servers.byKey.delete(key);
      else if (this.isClosing) server.failHeldCalls();
    }
  }

  reset(): void {
    for (const server of this.servers.byKey.values()) server.reset();
  }

  private isLeftAlone(scope: Scope | undefined): boolean {
    const request = wholeRequestOf(scope);
    return isLibrarys(scope) || (request !== undefined && 'incoming' in request && !this.appOf(request));
  }

  /** Only an HTTP request shows which app of the process it belongs to. */
  private appOf(request: RequestContext | undefined): ProtectedApp | undefined {
    const runtime = read(request, 'app', 'runtime');
    for (const app of this.apps) if (app.runtime === runtime) return app;
    return undefined;
  }
}

/** Our store, queue and outbox have limits of their own. */
const isLibrarys = (scope: Scope | undefined): boolean => scope?.caller === LIBRARY;
