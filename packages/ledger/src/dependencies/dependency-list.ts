import { processWide } from '../../../platform/src/internal.js';
import { isWriting } from '../transactions/statement.js';
import {
  addressOfSocket,
  BACKGROUND,
  type Caller,
  type EndCall,
  isLoopback,
  LIBRARY,
  noteAddress,
  portOf,
  type Remote,
  type RemoteCall,
} from './remote-call.js';
import { type Dependency, Tally } from './tally.js';

const MAX_DEPENDENCIES = 200;

/** A call of a dependency, for whoever rehearses. */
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
  readonly addressOfSocket = addressOfSocket;
  readonly noteAddress = noteAddress;
  readonly isLoopback = isLoopback;
  private readonly tallies = new Map<string, Tally>();
  /** Calls come in runs, and this is on the path of every query. */
  private latestRemote: Remote | undefined;
  private latestTally: Tally | undefined;
  private readonly ownPorts = new Set<number>();

  /** Returns the function that is told how the call ended. */
  see(call: RemoteCall, caller: Caller): EndCall | undefined {
    if (!this.isOn || caller === LIBRARY) return undefined;
    const tally = call.remote === this.latestRemote ? this.latestTally : this.tallyOf(call.remote);
    if (tally === 'passed over') return undefined;
    this.latestRemote = call.remote;
    this.latestTally = tally;
    const count = tally?.count(call, caller, this.hasStarted);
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

  /** Whether a watcher tells of the calls to this address, so that its bytes say nothing new. */
  isWatched(address: string): boolean {
    return (this.tallies.get(address)?.kind ?? 'tcp') !== 'tcp';
  }

  /** A test that calls the app is no dependency of it. Returns the function for when the port is closed. */
  exemptPort(port: number): () => void {
    this.ownPorts.add(port);
    return () => this.ownPorts.delete(port);
  }

  read(): Dependency[] {
    return [...this.tallies.values()].map((tally) => tally.read());
  }

  /** Returns the function that forgets it all. */
  start(): () => void {
    this.isOn = true;
    return () => {
      this.isOn = this.hasStarted = false;
      this.tallies.clear();
      this.latestRemote = this.latestTally = undefined;
    };
  }

  private tallyOf({ kind, address }: Remote): Tally | 'passed over' | undefined {
    const known = this.tallies.get(address);
    // A client's handshake comes before its watcher has named the address.
    if (known && (known.kind !== 'tcp' || kind === 'tcp')) return known;
    if (isLoopback(address) && this.ownPorts.has(portOf(address))) return 'passed over';
    if (known || this.tallies.size < MAX_DEPENDENCIES) this.tallies.set(address, new Tally(kind, address));
    return this.tallies.get(address);
  }
}

export const dependencyList = processWide('dependencies', () => new DependencyList());
