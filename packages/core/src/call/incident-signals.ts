import type { RequestContext } from '../context/scope.js';
import type { Runtime } from '../runtime/runtime.js';
import type { Attempt } from './attempt.js';
import type { Call } from './call.js';

/** A failure, or something that was done about one. */
export type IncidentSignal =
  | { readonly type: 'run-failed'; readonly attempt: Attempt; readonly error: unknown }
  | { readonly type: 'call-failed' | 'fallback'; readonly call: Call; readonly error: unknown }
  | {
      readonly type: 'protection';
      readonly action: 'held' | 'resent' | 'dropped' | 'reclaimed' | 'cut';
      readonly address: string;
      readonly code: string | undefined;
    }
  | {
      readonly type: 'server-error';
      readonly request: RequestContext | undefined;
      readonly operation: string;
      readonly error: unknown;
    }
  | { readonly type: 'queued'; readonly operation: string; readonly ticket: string }
  | { readonly type: 'compensated'; readonly tool: string }
  | { readonly type: 'compensation-failed'; readonly operation: string; readonly step: string };

/** Feeds the app's incidents. A listener on the event bus would make every healthy call build its events. */
export class IncidentSignals {
  listener: ((signal: IncidentSignal) => void) | undefined;
}

export function signalIncident(runtime: Runtime, signal: IncidentSignal): void {
  runtime.stateOf(IncidentSignals).listener?.(signal);
}
