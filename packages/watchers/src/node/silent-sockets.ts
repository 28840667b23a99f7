import type { Socket } from 'node:net';
import { clearInterval, setInterval } from 'node:timers';
import { hazardOf, type Ledger, type StepName } from '../../../ledger/src/internal.js';

const POLL_INTERVAL_MS = 20;
const MAX_POLLS = 50;

/**
 * Tells a log sink, which never responds, from a client that awaits its first response. What was sent stays in
 * flight until a response comes or a second has passed.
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
    let polls = 0;
    const timer = setInterval(() => {
      const isSink = socket.bytesRead === 0 && !socket.destroyed;
      if (isSink && ++polls < MAX_POLLS) return;
      clearInterval(timer);
      this.undecided.delete(socket);
      if (isSink) this.sinks.add(socket);
      for (const ledger of senders) {
        if (!isSink) ledger.noteSend(hazardOf('send', send));
        ledger.end(false);
      }
    }, POLL_INTERVAL_MS).unref();
    this.undecided.set(socket, senders);
    return senders;
  }
}
