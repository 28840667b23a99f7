import type { RateLimitOptions } from '../../../core/src/index.js';
import { isObject } from '../../../platform/src/internal.js';
import { declareRouteLimit, type RouteLimitOptions } from '../admission/route-limit.options.js';
import { type AsyncMethodDecorator, declare } from './declare.js';

/** Limits a route, or each route of a class, per caller. A refusal is a 429. `false` lifts the limits that it inherits. */
export function RateLimit<Request = never>(
  options: RouteLimitOptions<Request> | false,
): MethodDecorator & ClassDecorator;
/** Paces a service method's calls, waiting up to `maxWait` (0). A refusal is a 503. */
export function RateLimit(options: RateLimitOptions): AsyncMethodDecorator;
export function RateLimit(
  options: unknown,
): (target: object, key: string | symbol, descriptor: PropertyDescriptor) => void {
  const isForRoutes = options === false || (isObject(options) && 'by' in options);
  return (target, key, descriptor) => {
    if (isForRoutes || key === undefined) declareRouteLimit(target, key, options);
    else declare('RateLimit', options)(target, key, descriptor);
  };
}
