import type { Ledger } from '../../../ledger/src/internal.js';
import { matchesPattern } from '../../../options/src/internal.js';
import { addressInUrl, now } from '../../../platform/src/internal.js';
import { runningAttempt } from '../call/current-call.js';
import { currentScope, type Deadline, type PropagationAllowlist } from '../context/scope.js';
import type { Runtime } from '../runtime/runtime.js';
import { CallersDeadline, hasWritten } from './callers-deadline.js';
import { propagateSchema, type PropagateSettings } from './propagate.options.js';

const TIMEOUT_HEADER = 'x-timeout-ms';
const LONGEST_MS = 86_400_000;

/** A request or message as it arrives. */
export interface IncomingRequest {
  reach: PropagationAllowlist | undefined;
  deadline: Deadline | undefined;
  readonly isAnswered: boolean;
  follow(): Ledger;
}

/** The deadline that came with a request or message. */
export interface IncomingDeadline {
  readonly headers: Readonly<Record<string, unknown>>;
  /** From a transport that has deadlines of its own. */
  readonly leftMs?: number | undefined;
  onCancel?(cancel: () => void): void;
}

/** An app's `propagate` setting: which hosts are sent the request id and the deadline, and whether a caller's deadline is accepted. */
export class Propagation implements PropagationAllowlist {
  static readonly schema = propagateSchema;
  private readonly settings: PropagateSettings | undefined;
  private readonly isWatched: boolean;

  constructor({ settings, watchers }: Runtime<{ readonly propagate?: PropagateSettings | undefined }>) {
    this.settings = settings.propagate;
    this.isWatched = watchers !== undefined;
  }

  /** The allowlist of the app whose code is running. */
  static currentAllowlist(): PropagationAllowlist | undefined {
    return currentScope()?.request?.reach ?? runningAttempt()?.call.operation.runtime.stateOf(Propagation);
  }

  /** For a message whose sender waits `limitMs` at most. An event has no limit, and gets no deadline. */
  static headers(limitMs: number | 'event'): Record<string, string> {
    const { request, ledger } = currentScope() ?? {};
    const id = request && { 'x-request-id': request.id };
    if (limitMs === 'event' || (ledger && hasWritten(ledger))) return { ...id };
    const ownMs = (runningAttempt()?.deadline ?? Infinity) - now();
    const leftMs = Math.min(limitMs, ownMs, request?.deadline?.leftMs ?? Infinity);
    return {
      ...id,
      ...(leftMs <= LONGEST_MS && { [TIMEOUT_HEADER]: String(Math.max(1, Math.ceil(leftMs))) }),
    };
  }

  get isOn(): boolean {
    return this.settings !== undefined;
  }

  reaches(address: string): boolean {
    const patterns = this.settings?.to;
    const target = patterns && addressInUrl(address);
    return !!target && patterns.some((pattern) => matchesPattern(pattern, target));
  }

  /** An event comes with no deadline. */
  receive(arrival: IncomingRequest, offer: IncomingDeadline | undefined): void {
    arrival.reach = this;
    const ledger = arrival.follow();
    if (!this.isWatched) ledger.markUnwatched();
    if (!offer || !this.settings?.accept) return;
    const leftMs = Math.min(timeoutIn(offer.headers), offer.leftMs ?? Infinity);
    if (leftMs > LONGEST_MS && !offer.onCancel) return;
    const at = leftMs > LONGEST_MS ? Infinity : now() + leftMs;
    const deadline = (arrival.deadline = new CallersDeadline(at, ledger, () => arrival.isAnswered));
    offer.onCancel?.(() => deadline.cancel());
  }
}

function timeoutIn({ [TIMEOUT_HEADER]: value }: IncomingDeadline['headers']): number {
  const text = typeof value === 'string' || typeof value === 'number' ? String(value).trim() : '';
  return /^[1-9]\d*$/.test(text) ? Number(text) : Infinity;
}

/**
 * The request id and, while the request has written nothing, the time that is left, for a client that Breakwater
 * does not give them to. Send them only to your own services.
 */
export function outgoingHeaders(): Record<string, string> {
  return Propagation.headers(Infinity);
}
