import { now } from '../../../platform/src/internal.js';
import { isWriting, type Statement } from '../transactions/statement.js';
import { CallSiteFinder } from './call-site-finder.js';
import { BACKGROUND, type Caller, type EndCall, type RemoteCall, UNGUARDED } from './remote-call.js';

export const MAX_METHODS = 50;
const MAX_PLACES = 20;
/** After the first calls, only one in so many is timed, since the clock costs more than all else here. */
const ALL_TIMED = 100;
const TIMED_EVERY = 64;

/** How often `protectClients` has acted on the calls of one dependency. */
export interface ProtectionCounts {
  /** The calls whose connection was tried again. */
  readonly held: number;
  /** The times that a read was sent again. */
  readonly resent: number;
  /** The read-only connections that were closed. */
  readonly dropped: number;
  /** The lost connections whose slots were given back to their pool. */
  readonly reclaimed: number;
  /** The waits for a frozen server that were failed. */
  readonly cut: number;
}

/** A system that this process was seen to call. */
export interface Dependency {
  /** Such as `'http'`, `'postgres'` or `'smtp'`. It is `'tcp'` where no watcher knows the client. */
  readonly kind: string;
  /** `host:port`. */
  readonly address: string;
  readonly calls: number;
  /** The calls that got no answer, a 5xx or the driver's error. */
  readonly errors: number;
  /** From a sample of the calls. Commands that wait on purpose, such as Redis's `BLPOP`, are left out. */
  readonly meanMs: number | undefined;
  readonly maxMs: number | undefined;
  /** The guarded methods that call it, and whether each was seen to write. */
  readonly guardedBy: readonly { readonly operation: string; readonly writes: boolean }[];
  readonly unguardedCalls: number;
  /** Where those are made, as `file:line`, as far as the stack showed it. */
  readonly unguardedAt: readonly string[];
  /** The driver's own timeout covered each of those. */
  readonly hasOwnTimeout: boolean;
  /** Set if `protectClients` covers it. */
  readonly protection?: ProtectionCounts;
}

/** Whether what the call does stands once the dependency has received it. */
const isLasting = ({ statement, transaction }: RemoteCall): boolean =>
  transaction ? statement.kind === 'commit' : isWriting(statement);

/** What is counted of one dependency. It keeps no path, query, credential or statement. */
export class DependencyStats {
  readonly protection = { held: 0, resent: 0, dropped: 0, reclaimed: 0, cut: 0 };
  private calls = 0;
  private errors = 0;
  private unguardedCalls = 0;
  private hasOwnTimeout = true;
  private latestMethod: string | undefined;
  private readonly timed = { calls: 0, totalMs: 0, maxMs: 0 };
  private readonly methods = new Map<string, boolean>();
  private readonly places = new Set<string>();
  private readonly finder = new CallSiteFinder();
  private readonly endRead = this.ender(false);
  private readonly endWrite = this.ender(true);

  constructor(
    readonly kind: string,
    readonly address: string,
    private readonly onFailure: (error: unknown, isWrite: boolean) => void,
  ) {}

  count(call: RemoteCall, caller: Caller, hasStarted: boolean): EndCall {
    if (typeof caller === 'string') {
      if (caller !== this.latestMethod || call.statement.kind !== 'read')
        this.noteMethod(caller, call.statement);
    } else if (caller === UNGUARDED || hasStarted) this.noteUnguarded(call, caller);
    const end = isLasting(call) ? this.endWrite : this.endRead;
    // The time that a call waits on purpose says nothing of the dependency.
    if ((++this.calls > ALL_TIMED && this.calls % TIMED_EVERY !== 0) || call.isBlocking) return end;

    const [{ timed }, startedAt] = [this, call.startedAt ?? now()];
    return (error) => {
      const ms = now() - startedAt;
      end(error);
      timed.calls += 1;
      timed.totalMs += ms;
      timed.maxMs = Math.max(timed.maxMs, ms);
    };
  }

  read(isProtected: boolean): Dependency {
    const { kind, address, calls, errors, timed, unguardedCalls } = this;
    const rounded = (ms: number): number | undefined =>
      timed.calls > 0 ? Math.round(ms * 10) / 10 : undefined;
    return {
      kind,
      address,
      calls,
      errors,
      meanMs: rounded(timed.totalMs / timed.calls),
      maxMs: rounded(timed.maxMs),
      guardedBy: [...this.methods].map(([operation, writes]) => ({ operation, writes })),
      unguardedCalls,
      unguardedAt: [...this.places],
      hasOwnTimeout: unguardedCalls > 0 && this.hasOwnTimeout,
      ...(isProtected && { protection: { ...this.protection } }),
    };
  }

  isCalledBy(method: string): boolean {
    return this.methods.has(method);
  }

  private ender(isWrite: boolean): EndCall {
    return (error) => {
      if (!error) return;
      this.errors += 1;
      this.onFailure(error, isWrite);
    };
  }

  private noteMethod(name: string, statement: Statement): void {
    this.latestMethod = name;
    const wrote = this.methods.get(name);
    if (wrote === undefined ? this.methods.size < MAX_METHODS : !wrote && statement.kind !== 'read')
      this.methods.set(name, isWriting(statement));
  }

  private noteUnguarded({ place: given, remote }: RemoteCall, caller: Caller): void {
    const place = this.finder.find() ?? given;
    // With nothing of the app's on its stack, it is a client's own housekeeping.
    if (caller === BACKGROUND && place === undefined) return;
    this.unguardedCalls += 1;
    this.hasOwnTimeout &&= remote.hasOwnTimeout === true;
    if (place !== undefined && this.places.size < MAX_PLACES) this.places.add(place);
  }
}
