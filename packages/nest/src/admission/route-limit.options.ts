import type * as z from 'zod/mini';
import type { RateOptions } from '../../../core/src/index.js';
import { rateShape } from '../../../core/src/internal.js';
import { name, option, settingsWith, toChoice } from '../../../options/src/internal.js';
import { stableKey } from '../../../platform/src/internal.js';

const CALLERS = ['ip', 'user', 'endpoint'] as const;
const COUNTS = ['requests', 'failures'] as const;

/** Limits how often a route is called. */
export interface RouteLimitOptions<Request = never> extends RateOptions<[request: Request]> {
  /**
   * Whose allowance a request uses. `'ip'` and `'endpoint'` count before guards; `'user'` and a function
   * count after them, and fall back to the address when empty.
   */
  readonly by: (typeof CALLERS)[number] | ((request: Request) => string | undefined);
  /**
   * `'failures'` counts only the requests that get a 4xx or whose client hangs up, as for a login. `by` then runs
   * before guards. Default `'requests'`.
   */
  readonly count?: (typeof COUNTS)[number];
}

const by = option('use "ip", "user", "endpoint" or a function of the request', (input) =>
  typeof input === 'function' ? (input as (request: unknown) => unknown) : toChoice(input, CALLERS),
);

const count = option('use "requests" or "failures"', (input) => toChoice(input, COUNTS));

export const routeLimitSchema = settingsWith({ by }, { name, count, ...rateShape });

export type ParsedRouteLimit = z.output<typeof routeLimitSchema>;

const ROUTE_LIMITS = Symbol.for(stableKey('route-limits'));

/** Kept by class and name, not on the function, which another decorator may replace. */
export function declareRouteLimit(target: object, key: string | symbol | undefined, options: unknown): void {
  const earlier = (Reflect.getOwnMetadata(ROUTE_LIMITS, target, key!) as unknown[] | undefined) ?? [];
  Reflect.defineMetadata(ROUTE_LIMITS, [options, ...earlier], target, key!);
}

/** What a class, or a method of a prototype, declares or inherits. */
export function routeLimitsOf(target: object, key?: string): unknown[] {
  return (Reflect.getMetadata(ROUTE_LIMITS, target, key!) as unknown[] | undefined) ?? [];
}
