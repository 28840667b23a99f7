import type { Dependency } from '../../core/src/index.js';
import type { Finding } from './audit-report.js';

const PLACES_SHOWN = 3;

/** One finding for each system that is called with neither a guard nor the driver's own timeout. */
export function unguardedFindings(dependencies: readonly Dependency[]): Finding[] {
  return dependencies
    .filter(({ unguardedCalls, hasOwnTimeout }) => unguardedCalls > 0 && !hasOwnTimeout)
    .toSorted((a, b) => b.unguardedCalls - a.unguardedCalls)
    .map(({ kind, address, unguardedAt }) => {
      const more = unguardedAt.length > PLACES_SHOWN ? ` and ${unguardedAt.length - PLACES_SHOWN} more` : '';
      const where =
        unguardedAt.length > 0 ? `, at ${unguardedAt.slice(0, PLACES_SHOWN).join(', ')}${more}` : '';
      return {
        rule: 'unguarded',
        operation: address,
        message: `This ${kind} server is called with no guard${where}. ${FIXES[kind] ?? USUAL_FIX}`,
      };
    });
}

const USUAL_FIX = 'Put @CircuitBreaker() on the method that calls it.';

/** A database has too many callers to decorate each. */
const FIXES: Readonly<Record<string, string>> = {
  postgres: "Set statement_timeout and query_timeout in pg's options.",
  redis: "Set commandTimeout in ioredis's options, or put @CircuitBreaker() on the method that calls it.",
  mongodb: "Set timeoutMS in the client's options.",
};

/** The guarded methods that were seen to write. No value can stand in for that. */
export function writersOf(dependencies: readonly Dependency[]): Set<string> {
  return new Set(
    dependencies.flatMap(({ guardedBy }) =>
      guardedBy.filter(({ writes }) => writes).map(({ operation }) => operation),
    ),
  );
}
