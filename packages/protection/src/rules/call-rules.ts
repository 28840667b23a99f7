import { isReadOnlyRefusal, retryAfterMs } from '../../../errors/src/internal.js';
import { exponentialDelay, now, withJitter } from '../../../platform/src/internal.js';
import type { FailedRead, ServerKind } from '../adapter/client-adapter.js';
import type { Caller } from './caller.js';
import { isLostConnection } from './failures.js';
import { MAX_HELD_CALLS, type Server } from './server.js';

const FIRST_DELAY_MS = 62.5;
const MAX_DELAY_MS = 250;
const MAX_RESENDS = 2;
/** A read that has run this long may be what brought its connection down. */
const MAX_RESENT_RUN_MS = 1_000;
const LOGIN_MS = 1_000;
/** All commands of a Redis client share one connection, which is replaced no more often than this. */
const RECONNECT_INTERVAL_MS = 1_000;

/** From 50 ms up to 250 ms. */
const delayBefore = (tryNumber: number): number =>
  withJitter(exponentialDelay(FIRST_DELAY_MS, tryNumber), MAX_DELAY_MS, { below: 0.2 });

/** Decides for one call whether it is held, sent again or failed. It starts no timer and knows no client. */
export class CallRules {
  holds = 0;
  private resends = 0;
  /** Set at the first refusal, so that answers on the server's other connections cannot extend the hold. */
  private holdEndsAt: number | undefined;
  /** The sum of the delays so far, which ends the hold even if timers are fired early. */
  private heldMs = 0;

  constructor(
    private readonly kind: ServerKind,
    private readonly server: Server,
    private readonly caller: Pick<Caller, 'owner' | 'mayWait' | 'timeLeftMs' | 'isRetrying'>,
    /** Given for a call that was counted when it was sent. */
    private sentAt = server.countCall(),
  ) {}

  /** Asked again when a delay ends, since the caller may have lost a transaction meanwhile. */
  get mayWait(): boolean {
    const { server, caller } = this;
    // On a new connection it would go on without its own setting, temporary table or lock.
    if (caller.owner && server.ownersOfState.has(caller.owner)) return false;
    return !server.environment.isClosing && caller.mayWait;
  }

  noteSent(): void {
    this.sentAt = now();
  }

  /** The delay before a connection is tried again, or `undefined` if the caller gets the error. */
  holdDelay(error: unknown): number | undefined {
    const { server, holdMs } = this;
    if (!server.hasAnswered || !server.isRefusal(error)) return undefined;
    const at = now();
    server.outageBeganAt ??= at;
    this.holdEndsAt ??= Math.min(server.outageBeganAt + holdMs, at + this.spareMs);
    const leftMs = Math.min(this.holdEndsAt - at, holdMs - this.heldMs);
    if (leftMs < 1 || !this.hasRoom) return undefined;
    const delayMs = Math.min(delayBefore(++this.holds), leftMs);
    this.heldMs += delayMs;
    return delayMs;
  }

  /** The delay before a read is sent again, or `undefined` if the caller gets its outcome. */
  resendDelay({
    error,
    status,
    retryAfter,
    shouldRetry,
    hasSessionState,
    retriesByItself,
  }: FailedRead): number | undefined {
    const isTransient = status === undefined ? isLostConnection(error) : this.resendsStatus(status);
    if (!isTransient || shouldRetry === 'false' || hasSessionState || retriesByItself) return undefined;
    if (this.resends >= MAX_RESENDS || now() - this.sentAt >= MAX_RESENT_RUN_MS) return undefined;
    if (this.caller.isRetrying || !this.hasRoom) return undefined;
    const askedMs = retryAfterMs({ 'retry-after': retryAfter }) ?? 0;
    const delayMs = Math.max(delayBefore(this.resends + 1), askedMs);
    // The budget comes last, because asking spends it.
    if (askedMs > this.holdMs || delayMs > this.spareMs || !this.server.resendBudget.trySpend())
      return undefined;
    this.resends += 1;
    return delayMs;
  }

  /** How long a resend may wait for a pool's connection: as long as a hold, and then enough to log in. */
  get resendWaitMs(): number {
    return this.holdMs + LOGIN_MS;
  }

  resendsStatus(status: number): boolean {
    return this.server.environment.settings.resendStatuses.includes(status);
  }

  dropsConnection(error: unknown, connection: { readonly isInReadOnlyTransaction: boolean }): boolean {
    if (connection.isInReadOnlyTransaction || !isReadOnlyRefusal(error)) return false;
    if (this.kind !== 'redis') return true;
    const { reconnectedAt } = this.server;
    if (now() - (reconnectedAt.get(connection) ?? -Infinity) < RECONNECT_INTERVAL_MS) return false;
    reconnectedAt.set(connection, now());
    return true;
  }

  private get holdMs(): number {
    const { httpHoldMs, databaseHoldMs } = this.server.environment.settings;
    return this.kind === 'http' ? httpHoldMs : databaseHoldMs;
  }

  /**
   * Half of the caller's time is left for the work itself. At its timeout the outcome would be in doubt,
   * whereas the client's own error shows that nothing was done, and can be retried.
   */
  private get spareMs(): number {
    return this.caller.timeLeftMs / 2;
  }

  private get hasRoom(): boolean {
    return this.server.held.size < MAX_HELD_CALLS && this.mayWait;
  }
}
