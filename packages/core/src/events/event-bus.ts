import type { FailureKind } from '../../../errors/src/index.js';
import { asReporting } from '../context/detached.js';

export interface EventDetails {
  readonly type: string;
}

/** What every event has. */
export interface EventSource {
  /** The policy's name, or else the operation. */
  readonly policy: string;
  /** `Class.method`. An event that no call caused has the policy here. */
  readonly operation: string;
  readonly requestId: string | undefined;
}

/** What the pipeline itself tells. Each policy declares its own events. */
export type CallEvent =
  | { readonly type: 'success'; readonly attempts: number; readonly elapsedMs: number }
  | {
      readonly type: 'failure';
      readonly error: unknown;
      readonly kind: FailureKind;
      readonly attempts: number;
      readonly elapsedMs: number;
    }
  | {
      /** One run of the method has its outcome. */
      readonly type: 'attempt';
      readonly attempt: number;
      readonly elapsedMs: number;
      readonly failure?: { readonly error: unknown; readonly kind: FailureKind };
    };

type Listener<Event> = (event: Event) => unknown;

export class EventBus {
  private readonly listeners = new Set<Listener<never>>();

  constructor(private readonly onListenerFault: (fault: unknown) => void) {}

  /** With nobody listening, no event need be built. */
  get observed(): boolean {
    return this.listeners.size > 0;
  }

  /** `Event` is the union of all that this app's parts emit, which only the code that assembles them knows. */
  subscribe<Event>(listener: Listener<Event>): () => void {
    this.listeners.add(listener);
    return () => this.listeners.delete(listener);
  }

  emit<Details extends EventDetails>(event: Details & EventSource): void {
    if (!this.observed) return;
    asReporting(() => {
      for (const listener of this.listeners) this.shield(() => listener(event as never));
    });
  }

  /** Runs a listener's code so that its faults go no further than the log. */
  shield(listen: () => unknown): void {
    try {
      const result = listen();
      if (result instanceof Promise) result.catch(this.onListenerFault);
    } catch (fault) {
      this.onListenerFault(fault);
    }
  }
}
