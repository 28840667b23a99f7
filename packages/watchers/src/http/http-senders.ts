import { classifyFully } from '../../../errors/src/internal.js';
import type { AsyncContext, Ledger } from '../../../ledger/src/internal.js';
import { ledgerUnlessExporting } from '../base/telemetry.js';

export const mayHaveArrived = (error: unknown): boolean => classifyFully(error).delivery !== 'not-sent';

/** OpenTelemetry's instrumentation of the AWS SDK can suppress tracing too, around calls that are the app's own. */
export function ledgerOfRequest(context: AsyncContext, isSignedForAws: () => boolean): Ledger | undefined {
  return (
    ledgerUnlessExporting(context) ?? (context.ledger() && isSignedForAws() ? context.ledger() : undefined)
  );
}
