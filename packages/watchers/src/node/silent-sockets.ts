import type { Socket } from 'node:net';
import { clearInterval, setInterval } from 'node:timers';
import { hazardOf, type Ledger, type StepName } from '../../../ledger/src/internal.js';

const LOOK_EVERY_MS = 20;
const LOOKS = 50;

/**
 * Tells a log sink, which never answers, from a client whose first answer has not yet come. Until a second of
 * silence has settled that, what was sent is in flight.
 */
export class SilentSockets {
  private readonly sinks = new WeakSet<Socket>();
  /** For a second at most: the attempts that have sent on each. */
  private readonly undecided = new WeakMap<Socket, Set<Ledger>>();

  noteSend(socket: Socket, ledger: Ledger, send: StepName): void {
    if (this.sinks.has(socket)) return;
    const senders = this.undecided.get(socket) ?? this.observe(socket, send);
    if (!senders.has(ledger)) ledger.begin(send, false);
    senders.add(ledger);
  }

  private observe(socket: Socket, send: StepName): Set<Ledger> {
    const senders = new Set<Ledger>();
    let looks = 0;
    const timer = setInterval(() => {
      const isSink = socket.bytesRead === 0 && !socket.destroyed;
      if (isSink && ++looks < LOOKS) return;
      clearInterval(timer);
      this.undecided.delete(socket);
      if (isSink) this.sinks.add(socket);
      for (const ledger of senders) {
        if (!isSink) ledger.noteSend(hazardOf('send', send));
        ledger.end(false);
      }
    }, LOOK_EVERY_MS).unref();
    this.undecided.set(socket, senders);
    return senders;
  }
}
