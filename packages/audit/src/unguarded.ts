import type { Dependency } from '../../core/src/index.js';
import type { ServerKind } from '../../protection/src/internal.js';
import type { Finding } from './audit-report.js';

const PLACES_SHOWN = 3;

/** What the audit asks of an app's `protectClients`. */
interface Protection {
  isExcepted(address: string): boolean;
}

/** One finding for each system that is called with no guard, no `protectClients` and no timeout of its driver's. */
export function unguardedFindings(
  dependencies: readonly Dependency[],
  protection: Protection | undefined,
): Finding[] {
  return dependencies
    .filter((each) => each.unguardedCalls > 0 && !each.hasOwnTimeout && !each.protection)
    .toSorted((a, b) => b.unguardedCalls - a.unguardedCalls)
    .map(({ kind, address, unguardedAt }) => {
      const more = unguardedAt.length > PLACES_SHOWN ? ` and ${unguardedAt.length - PLACES_SHOWN} more` : '';
      const where =
        unguardedAt.length > 0 ? `, at ${unguardedAt.slice(0, PLACES_SHOWN).join(', ')}${more}` : '';
      return {
        rule: 'unguarded',
        operation: address,
        message: `This ${kind} server is called with no guard${where}. ${adviceFor(kind, address, protection)}`,
      };
    });
}

function adviceFor(kind: string, address: string, protection: Protection | undefined): string {
  const fix = FIXES[kind] ?? USUAL_FIX;
  if (!protection) return Object.hasOwn(PROTECTABLE, kind) ? PROTECT_CLIENTS : fix;
  const reason = protection.isExcepted(address)
    ? 'It is listed in protectClients.except.'
    : 'protectClients does not cover its client.';
  return `${reason} ${fix}`;
}

/** One finding for each client that `protectClients` leaves alone. */
export function unknownClientFindings(clients: readonly string[]): Finding[] {
  return clients.map((client) => ({
    rule: 'clients',
    operation: client,
    message:
      `protectClients leaves ${client} alone, since it does not know this version of it, or of Node (${process.version}). ` +
      'Upgrade nestjs-breakwater, or guard these calls with decorators.',
  }));
}

const PROTECTABLE: Record<ServerKind, true> = { postgres: true, mysql: true, redis: true, http: true };
const PROTECT_CLIENTS = 'Set protectClients: true in ResilienceModule.forRoot().';
const USUAL_FIX =
  'Put @CircuitBreaker() and a @Timeout that its slowest call can meet on the method that calls it, or on its class.';

/** A database has too many callers to decorate each. A limit on a whole client must spare its long calls. */
const FIXES: Readonly<Record<string, string>> = {
  postgres:
    "Set statement_timeout and a longer query_timeout in pg's options, both above your slowest query or migration. " +
    'PgBouncer refuses the first there, so behind it set that on the database role.',
  redis: `${USUAL_FIX} Set no commandTimeout on a client that Bull or BullMQ uses, since that fails their blocking commands.`,
  mongodb:
    "Set timeoutMS in the client's options, above your slowest query, cursor or wait for a change stream.",
};
