import { TimeoutException } from '../../../errors/src/index.js';
import { formatDuration, type Stop } from '../../../platform/src/internal.js';
import type { WaitKind } from '../adapter/client-adapter.js';
import type { FreezableWait } from './freeze-detector.js';
import type { ProtectedCall } from './protected-call.js';

/** The app's callback may throw, which must not break off an abort or a loop over other calls. */
export function callSoon(work: () => void): void {
  void Promise.resolve().then(work);
}

/** One wait for a pool's connection or for a read. A freeze can end either; an abort, only the first. */
export class Wait implements FreezableWait {
  private isOver = false;
  private readonly stopWatching: Stop | undefined;
  private readonly stopListening: Stop | undefined;

  constructor(
    private readonly call: ProtectedCall,
    what: WaitKind,
    private readonly onCut: (error: unknown) => void,
  ) {
    const { caller, server, target } = call;
    if (target.probe && caller.request) this.stopWatching = server.freezeDetector.add(this);
    if (what !== 'connection') return;
    this.stopListening = caller.onAbort((reason) => caller.mayFailAtAbort && this.cut(reason));
  }

  get request(): object {
    return this.call.caller.request!;
  }

  get mayBeCut(): boolean {
    return this.call.caller.mayBeCut;
  }

  probe(onEnd: (error?: unknown) => void): Stop {
    return this.call.target.probe!(onEnd);
  }

  private cut(error: unknown, beforeCut?: () => void): void {
    callSoon(() => {
      if (this.isOver) return;
      this.end();
      beforeCut?.();
      this.call.caller.run(() => this.onCut(error));
    });
  }

  cutAsFrozen(): void {
    const { caller, server, target } = this.call;
    const limit = formatDuration(server.environment.settings.frozenAfterMs);
    const error = new TimeoutException(
      'TIMEOUT',
      `The ${target.kind} server at ${target.address} did not answer within ${limit}, and does not answer a probe; ` +
        'change the limit with protectClients.frozenAfter',
    );
    this.cut(error, () => {
      caller.noteCut(error);
      this.call.emit('cut', error.code);
    });
  }

  end(): void {
    this.isOver = true;
    this.stopListening?.();
    this.stopWatching?.();
  }
}
