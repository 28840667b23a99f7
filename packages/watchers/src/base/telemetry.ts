import type { AsyncContext, Ledger } from '../../../ledger/src/internal.js';
import { callMethod } from '../../../platform/src/internal.js';

const API = Symbol.for('opentelemetry.js.api.1');
const SUPPRESS_TRACING = Symbol.for('OpenTelemetry SDK Context Key SUPPRESS_TRACING');

/** The running attempt's ledger, unless this is an export of OpenTelemetry, which runs in whatever context ended a span. */
export function ledgerUnlessExporting(context: AsyncContext): Ledger | undefined {
  const ledger = context.ledger();
  const manager = ledger && (globalThis as { [API]?: { readonly context?: unknown } })[API]?.context;
  return manager && callMethod(callMethod(manager, 'active'), 'getValue', SUPPRESS_TRACING)
    ? undefined
    : ledger;
}
