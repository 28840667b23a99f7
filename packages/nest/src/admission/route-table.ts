import type { ModulesContainer } from '@nestjs/core';
import { ConfigurationError } from '../../../core/src/index.js';
import { RequestLimit, type Runtime } from '../../../core/src/internal.js';
import { parseOptions } from '../../../options/src/internal.js';
import { sharedKey } from '../../../platform/src/internal.js';
import { type Handler, handlersIn } from '../binding/handlers.js';
import { warnOfNearMiss } from '../binding/policy-names.js';
import { isEntryPoint, isRouteHandler, sendsEvents, usesFilters } from '../compat/route-metadata.js';
import { type ParsedRouteLimit, routeLimitSchema, routeLimitsOf } from './route-limit.options.js';
import { PRIORITY_METADATA, type PriorityLevel, prioritySchema } from './shedding.options.js';

/** Leads back to a handler from a wrapper around it, such as a tracer's, which must copy its metadata for Nest. */
const HANDLER_METADATA = Symbol.for(sharedKey('handler'));

export interface RouteLimit {
  readonly by: ParsedRouteLimit['by'];
  readonly countsFailures: boolean;
  readonly limit: RequestLimit;
  readonly place: string;
}

/** What applies to one route or GraphQL operation. */
export interface Route {
  readonly operation: string;
  readonly priority: PriorityLevel;
  readonly isEventStream: boolean;
  /** The route has, or inherits, `@RateLimit(false)`. */
  readonly isExempt: boolean;
  /** The handler or its class has `@UseFilters`. */
  readonly hasFilters: boolean;
  readonly beforeGuards: readonly RouteLimit[];
  readonly afterGuards: readonly RouteLimit[];
}

/** Every route of the app, read and checked once. */
export class RouteTable {
  private readonly routes = new Map<unknown, Map<unknown, Route>>();

  constructor(
    private readonly runtime: Runtime,
    private readonly appWideLimit: ParsedRouteLimit | undefined,
    modules: ModulesContainer,
  ) {
    const handlers = handlersIn(modules);
    for (const handler of handlers) this.add(handler);
    for (const { type } of handlers)
      if (!this.routes.has(type) && routeLimitsOf(type).length > 0) throw notARoute(type.name);
  }

  find(type: unknown, handler: object): Route | undefined {
    const routes = this.routes.get(type);
    return routes && (routes.get(handler) ?? routes.get(Reflect.getMetadata(HANDLER_METADATA, handler)));
  }

  all(): Route[] {
    return [...this.routes.values()].flatMap((routes) => [...routes.values()]);
  }

  private add(handler: Handler): void {
    const { type, key, method, name } = handler;
    if (isEntryPoint(method)) {
      Reflect.defineMetadata(HANDLER_METADATA, method, method);
      const routes = this.routes.get(type) ?? new Map<unknown, Route>();
      this.routes.set(type, routes.set(method, this.routeOf(handler)));
    } else if (routeLimitsOf(type.prototype, key).length > 0) throw notARoute(name);
  }

  private routeOf({ type, key, method: handler, name: operation }: Handler): Route {
    const levels = [
      { declared: routeLimitsOf(type.prototype, key), place: `@RateLimit on ${operation}` },
      { declared: routeLimitsOf(type), place: `@RateLimit on ${type.name}` },
      { declared: this.appWideLimit ? [this.appWideLimit] : [], place: 'routeLimit' },
    ];
    const exemptFrom = levels.findIndex(({ declared }) => declared.includes(false));
    const limits = levels
      .slice(0, exemptFrom < 0 ? undefined : exemptFrom + 1)
      .flatMap(({ declared, place }) =>
        declared
          .filter((options) => options !== false)
          .map((options) => this.limitOf(options, operation, place)),
      );

    const ofFailures = limits.find(({ countsFailures }) => countsFailures);
    if (ofFailures && !isRouteHandler(handler)) {
      throw new ConfigurationError(
        `${ofFailures.place}: count is "failures", but ${operation} is a GraphQL operation, whose status does not tell whether it failed; count all its requests, or use an HTTP route.`,
      );
    }

    const priority: unknown =
      Reflect.getMetadata(PRIORITY_METADATA, handler) ?? Reflect.getMetadata(PRIORITY_METADATA, type);
    const isEarly = ({ by, countsFailures }: RouteLimit): boolean =>
      countsFailures || by === 'ip' || by === 'endpoint';
    return {
      operation,
      priority: parseOptions(prioritySchema, priority ?? 'normal', `@Priority on ${operation}`),
      isExempt: exemptFrom >= 0,
      hasFilters: [handler, type].some(usesFilters),
      isEventStream: sendsEvents(handler),
      // One caller's own limit first, so that its refusals never touch the allowance that all share.
      beforeGuards: limits
        .filter(isEarly)
        .toSorted((a, b) => Number(a.by === 'endpoint') - Number(b.by === 'endpoint')),
      afterGuards: limits.filter((limit) => !isEarly(limit)),
    };
  }

  private limitOf(input: unknown, operation: string, place: string): RouteLimit {
    const { by, count, ...options } = parseOptions(routeLimitSchema, input, place);
    const countsFailures = count === 'failures';
    if (countsFailures && by === 'user') {
      throw new ConfigurationError(
        `${place}: count "failures" runs before guards, where there is no user yet; let by be a function that names the account and the address.`,
      );
    }
    warnOfNearMiss(this.runtime, options.name, place);
    return { by, countsFailures, place, limit: new RequestLimit(this.runtime, options, operation, place) };
  }
}

function notARoute(place: string): ConfigurationError {
  return new ConfigurationError(
    `@RateLimit on ${place}: this is not an HTTP route or a GraphQL query or mutation; to pace a method's calls, decorate the method and leave out by.`,
  );
}
