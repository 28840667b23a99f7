import { startTimer, type Stop } from '../../../platform/src/internal.js';
import type { ClientCall, FailedRead, NextTry, Target, WaitKind } from '../adapter/client-adapter.js';
import { CallRules } from './call-rules.js';
import type { Caller, ProtectionEvent } from './caller.js';
import { codeOf } from './failures.js';
import type { Server } from './server.js';
import { callSoon, Wait } from './wait.js';

/** Carries out what the rules decide for one call. */
export class ProtectedCall implements ClientCall {
  readonly rules: CallRules;

  constructor(
    readonly target: Target,
    readonly server: Server,
    readonly caller: Caller,
    sentAt?: number,
  ) {
    this.rules = new CallRules(target.kind, server, caller, sentAt);
  }

  hold(error: unknown, next: NextTry): Stop | undefined {
    const delayMs = this.rules.holdDelay(error);
    if (delayMs === undefined) return undefined;
    if (this.rules.holds === 1) this.emit('held', codeOf(error));
    return this.pause(delayMs, next);
  }

  noteSessionState(): void {
    const { owner } = this.caller;
    if (owner) this.server.ownersOfState.add(owner);
  }

  noteSent(): void {
    this.rules.noteSent();
  }

  resend(failure: FailedRead, next: NextTry): Stop | undefined {
    const delayMs = this.rules.resendDelay(failure);
    if (delayMs === undefined) return undefined;
    this.emit('resent', failure.status?.toString() ?? codeOf(failure.error));
    return this.pause(delayMs, next);
  }

  limitWait(giveUp: () => void): Stop {
    const { caller, server, rules } = this;
    const end = (): boolean => {
      stopTimer();
      return server.held.delete(giveUpSoon);
    };
    const giveUpSoon = (): void => callSoon(() => end() && caller.run(giveUp));
    const stopTimer = startTimer(rules.resendWaitMs, giveUpSoon);
    server.held.add(giveUpSoon);
    return () => void end();
  }

  resendsStatus(status: number): boolean {
    return this.rules.resendsStatus(status);
  }

  wait(what: WaitKind, cut: (error: unknown) => void): Stop {
    const wait = new Wait(this, what, cut);
    return () => wait.end();
  }

  dropsConnection(error: unknown, connection: { readonly isInReadOnlyTransaction: boolean }): boolean {
    const drops = this.rules.dropsConnection(error, connection);
    if (drops) this.emit('dropped', codeOf(error));
    return drops;
  }

  /** An app that has lost its lock or its LISTEN would go on as if it had them. */
  survivesLoss(error: unknown, connection: { readonly hasLockOrListener: boolean }): boolean {
    this.emit('reclaimed', codeOf(error));
    return !connection.hasLockOrListener;
  }

  emit(action: ProtectionEvent['action'], code: string | undefined): void {
    const { kind, address } = this.target;
    this.caller.emit({ type: 'protection', action, server: kind, address, code });
  }

  /** The timer keeps the process alive, as the connection that it stands for would. */
  private pause(delayMs: number, next: NextTry): Stop {
    const { caller, server, rules } = this;
    let isOver = false;
    const end = (triesAgain: boolean): boolean => {
      if (isOver) return false;
      isOver = true;
      stopTimer();
      stopListening?.();
      server.held.delete(failSoon);
      endPause(triesAgain);
      return true;
    };
    const goOn = (triesAgain: boolean): void => {
      if (!end(triesAgain)) return;
      rules.noteSent();
      caller.run(() => (triesAgain ? next.retry() : next.fail()));
    };
    const failSoon = (): void => callSoon(() => goOn(false));
    const endPause = caller.notePause();
    const stopTimer = startTimer(delayMs, () => goOn(rules.mayWait));
    const stopListening = caller.onAbort(failSoon);
    server.held.add(failSoon);
    return () => void end(false);
  }
}
