import type { HttpExchange } from '../request/http-exchange.js';
import { AdaptiveCap } from './adaptive-cap.js';
import { LoopDelay } from './loop-delay.js';
import type { ParsedShedding, PriorityLevel } from './shedding.options.js';

/** Decides which requests an overloaded process takes on. */
export class Shedder {
  private readonly cap: AdaptiveCap;
  readonly loopDelay: LoopDelay;
  private readonly admitted = new WeakSet<HttpExchange>();
  private readonly finished: PriorityLevel[] = [];

  constructor({ maxEventLoopDelay = 50, maxInFlight = 10_000 }: ParsedShedding) {
    this.cap = new AdaptiveCap(maxEventLoopDelay, maxInFlight);
    this.loopDelay = new LoopDelay(maxEventLoopDelay, (delayMs) => this.cap.adjust(delayMs));
  }

  /** An endless request, such as server-sent events, is counted only as it starts. */
  admit(exchange: HttpExchange, priority: PriorityLevel, isEventStream: boolean): boolean {
    // One GraphQL request runs many resolvers.
    if (this.admitted.has(exchange)) return true;
    this.loopDelay.check();
    if (!this.cap.tryEnter(priority)) return false;
    this.admitted.add(exchange);
    if (isEventStream || exchange.hungUp || exchange.outgoing.writableEnded) this.finish(priority);
    else exchange.outgoing.once('close', () => this.finish(priority));
    return true;
  }

  /** A place is freed at the end of the loop's turn. Otherwise handlers that only compute would never be in flight together. */
  private finish(priority: PriorityLevel): void {
    if (this.finished.push(priority) > 1) return;
    setImmediate(() => {
      for (const each of this.finished.splice(0)) this.cap.leave(each);
    });
  }
}
