import { processWide, splitAddress } from '../../../platform/src/internal.js';
import { isWriting } from '../transactions/statement.js';
import { type Dependency, DependencyStats, type ProtectionCounts } from './dependency-stats.js';
import {
  BACKGROUND,
  type Caller,
  type EndCall,
  isLoopback,
  LIBRARY,
  type Remote,
  type RemoteCall,
  type WatchedFailure,
} from './remote-call.js';

const MAX_DEPENDENCIES = 200;

/** A call of a dependency, as a rehearsal sees it. */
export interface ObservedCall extends RemoteCall {
  readonly isWrite: boolean;
  /** No request, job or guarded method made it. */
  readonly isBackground: boolean;
}

/** The systems that this process calls. The watchers fill it for as long as an app runs. */
export class DependencyList {
  isOn = false;
  /** What an app calls as it boots, such as its migrations, needs no guard. */
  hasStarted = false;
  observer: ((call: ObservedCall) => EndCall | undefined) | undefined;
  readonly failureListeners = new Set<(failure: WatchedFailure) => void>();
  private sender: object | undefined;
  private readonly statsByAddress = new Map<string, DependencyStats>();
  private readonly ownPorts = new Set<number>();

  /** Returns the function that is told how the call ended. */
  recordCall(call: RemoteCall, caller: Caller): EndCall | undefined {
    if (!this.isOn || caller === LIBRARY) return undefined;
    const stats = this.statsOf(call.remote);
    if (stats === 'own-port') return undefined;
    const count = stats?.count(call, caller, this.hasStarted);
    if (!this.observer) return count;
    const observe = this.observer({
      ...call,
      isWrite: isWriting(call.statement),
      isBackground: caller === BACKGROUND,
    });
    return (error) => {
      count?.(error);
      observe?.(error);
    };
  }

  /** Whether a client's watcher reports the calls to this address, so that the socket's bytes need not be counted. */
  isWatched(address: string): boolean {
    return (this.statsByAddress.get(address)?.kind ?? 'tcp') !== 'tcp';
  }

  /** A test that calls the app is no dependency of it. Returns the function for when the port is closed. */
  exemptPort(port: number): () => void {
    this.ownPorts.add(port);
    return () => this.ownPorts.delete(port);
  }

  noteFailure(address: string, error: unknown, isWrite: boolean): void {
    for (const listener of this.failureListeners) listener({ address, error, isWrite, sender: this.sender });
  }

  /** Ends a failed call whose client tells of it outside the async context of the request that sent it. */
  failFor(sender: object | undefined, end: EndCall, error: unknown): void {
    this.sender = sender;
    end(error);
    this.sender = undefined;
  }

  /** The address that a guarded method calls, if it was seen to call only one. */
  onlyAddressOf(method: string): string | undefined {
    const called = [...this.statsByAddress.values()].filter((stats) => stats.isCalledBy(method));
    return called.length === 1 ? called[0]!.address : undefined;
  }

  noteProtection(address: string, action: keyof ProtectionCounts): void {
    const stats = this.statsByAddress.get(address);
    if (stats) stats.protection[action] += 1;
  }

  /** The list is the process's, but only some of its apps may have `protectClients`. */
  read(protection?: { covers(remote: Pick<Remote, 'kind' | 'address'>): boolean }): Dependency[] {
    return [...this.statsByAddress.values()].map((stats) => stats.read(protection?.covers(stats) === true));
  }

  /** Starts recording. Returns the function that stops it and clears the list. */
  start(): () => void {
    this.isOn = true;
    return () => {
      this.isOn = this.hasStarted = false;
      this.statsByAddress.clear();
    };
  }

  private statsOf({ kind, address }: Remote): DependencyStats | 'own-port' | undefined {
    const known = this.statsByAddress.get(address);
    // A client's handshake comes before its watcher has named the address.
    if (known && (known.kind !== 'tcp' || kind === 'tcp')) return known;
    if (isLoopback(address) && this.ownPorts.has(splitAddress(address).port ?? 0)) return 'own-port';
    if (known || this.statsByAddress.size < MAX_DEPENDENCIES)
      this.statsByAddress.set(
        address,
        new DependencyStats(kind, address, (error, isWrite) => this.noteFailure(address, error, isWrite)),
      );
    return this.statsByAddress.get(address);
  }
}

export const dependencyList = processWide('dependencies', () => new DependencyList());
