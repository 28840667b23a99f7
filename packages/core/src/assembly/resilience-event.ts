import type { FailureKind } from '../../../errors/src/index.js';
import type { CallEvent, EventSource } from '../events/event-bus.js';
import type { CircuitEvent } from '../policies/circuit-breaker/breaker.js';
import type { CoalesceEvent } from '../policies/coalesce/coalesce.interceptor.js';
import type { FallbackEvent } from '../policies/fallback/fallback.interceptor.js';
import type { HedgeEvent } from '../policies/hedge/hedge.interceptor.js';
import type { RetryEvent } from '../policies/retry/retry.events.js';
import type { TimeoutEvent } from '../policies/timeout/timeout.interceptor.js';
import type { ConfigureEvent } from './configure.js';

type PolicyEvent =
  | TimeoutEvent
  | RetryEvent
  | CircuitEvent
  | FallbackEvent
  | HedgeEvent
  | CoalesceEvent
  | { readonly type: 'rejected'; readonly reason: 'bulkhead-full' }
  | { readonly type: 'rejected'; readonly reason: 'rate-limit' };

/** The events of routes, plans and the queue, which only a Nest app has. */
export type AppEvent =
  | { readonly type: 'rejected'; readonly reason: 'shed' }
  | {
      /** `policy` is the step's tool, and `operation` the plan. */
      readonly type: 'step';
      readonly step: string;
      readonly status:
        'running' | 'succeeded' | 'failed' | 'unknown' | 'skipped' | 'compensated' | 'compensation-failed';
    }
  | {
      /** A request with an idempotency key was answered without running its handler. */
      readonly type: 'idempotency';
      readonly outcome:
        'replayed' | 'in-use' | 'reused' | 'other-caller' | 'unknown' | 'not-replayable' | 'too-many';
    }
  | {
      /** An event of a `@Consumer` will be tried again, or has become a dead letter. `policy` is its pattern. */
      readonly type: 'consumer';
      readonly outcome: 'retried' | 'dead';
      readonly code: string;
    }
  | {
      /** `protectClients` acted on a call. `policy` is the address, and so is `operation` outside a guarded method. */
      readonly type: 'protection';
      /**
       * `held`: its connection is tried again, which is told once for a call. `resent`: a read is sent again.
       * `dropped`: a read-only connection is closed. `reclaimed`: a lost connection's slot is given back.
       * `cut`: a wait for a frozen server is failed.
       */
      readonly action: 'held' | 'resent' | 'dropped' | 'reclaimed' | 'cut';
      readonly server: 'postgres' | 'mysql' | 'redis' | 'http';
      /** `host:port`, as in `dependencies()`. */
      readonly address: string;
      /** The code of the error, or the status, that was the cause. */
      readonly code: string | undefined;
    }
  | { readonly type: 'queued'; readonly ticket: string }
  | { readonly type: 'dead-letter'; readonly ticket: string; readonly code: string }
  | {
      /** A request or message was answered with the envelope. `operation` is its route or handler. */
      readonly type: 'error-answer';
      readonly error: unknown;
      readonly kind: FailureKind;
      readonly status: number;
      readonly code: string;
    };

/** Something that a policy did. Each call ends in one `success` or one `failure`. */
export type ResilienceEvent = (CallEvent | PolicyEvent | ConfigureEvent | AppEvent) & EventSource;

/** Receives every event. If it throws or rejects, that is logged and no call is affected. */
export type ResilienceListener = (event: ResilienceEvent) => unknown;
