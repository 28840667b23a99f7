import type { CanActivate, ExecutionContext } from '@nestjs/common';
import type { IncomingMessage } from 'node:http';
import type { HttpAdapterHost, ModulesContainer } from '@nestjs/core';
import { RateLimitedException } from '../../../core/src/index.js';
import type { RequestDecision, Runtime } from '../../../core/src/internal.js';
import { withoutStack } from '../../../errors/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import { addressOfUpgrade } from '../compat/client-address.js';
import { ShedException } from '../envelope/failure-reporter.js';
import { exchangeIn, type HttpExchange, knownExchangeOf } from '../request/http-exchange.js';
import { callerKey } from './caller-key.js';
import type { ParsedRouteLimit } from './route-limit.options.js';
import { type Route, type RouteLimit, RouteTable } from './route-table.js';
import type { Shedder } from './shedder.js';
import * as lazy from './admission.lazy.js';
import type { ParsedShedding } from './shedding.options.js';

interface Visit {
  readonly route: Route;
  readonly request: unknown;
  /** Missing for GraphQL over a WebSocket. */
  readonly exchange: HttpExchange | undefined;
}

/** Admits requests: load shedding and limits before the app's guards, and per-user limits after them. */
export class RouteGate implements CanActivate {
  readonly table: RouteTable;
  readonly shedder: Shedder | undefined;
  /** With nothing to enforce, no route need pay for a guard. */
  readonly isNeeded: boolean;
  /** What a request took before the guards, to be given back if a later limit refuses it. */
  private readonly taken = new WeakMap<object, RequestDecision[]>();

  constructor(
    private readonly runtime: Runtime,
    { routeLimit, shedding }: { readonly routeLimit?: ParsedRouteLimit; readonly shedding?: ParsedShedding },
    modules: ModulesContainer,
    private readonly adapterHost: HttpAdapterHost,
  ) {
    this.table = new RouteTable(runtime, routeLimit, modules);
    this.shedder = shedding && new lazy.Shedder(shedding);
    this.isNeeded =
      !!shedding ||
      this.table.all().some((route) => route.beforeGuards.length + route.afterGuards.length > 0);
  }

  canActivate(context: ExecutionContext): boolean | Promise<boolean> {
    const route = this.routeOf(context);
    if (!route) return true;
    const visit = visitOf(context, route);
    const { exchange } = visit;
    if (exchange && this.shedder?.admit(exchange, route.priority, route.isEventStream) === false) {
      this.emitRefusal(visit, route.operation, 'shed');
      this.runtime.warnings.everyMinute(
        'shedding',
        () => 'The app is overloaded, and turned a request away.',
      );
      const options = { status: 503, retryAfter: 1_000, delivery: 'not-sent' } as const;
      throw withoutStack(() => new ShedException('SERVICE_BUSY', 'The request was shed', options));
    }
    if (route.beforeGuards.length === 0) return true;

    const taken: RequestDecision[] = [];
    if (route.afterGuards.length > 0) this.taken.set(keyOf(context), taken);
    return this.admit(visit, route.beforeGuards, taken);
  }

  afterGuards(context: ExecutionContext, route: Route): Promise<unknown> {
    return this.admit(visitOf(context, route), route.afterGuards, this.taken.get(keyOf(context)) ?? []);
  }

  routeOf(context: ExecutionContext): Route | undefined {
    return this.table.find(context.getClass(), context.getHandler());
  }

  private async admit(visit: Visit, limits: readonly RouteLimit[], taken: RequestDecision[]): Promise<true> {
    try {
      return await this.apply(visit, limits, taken);
    } catch (error) {
      if (visit.exchange && read(error, 'code') === 'RATE_LIMITED') visit.exchange.wasRateLimited = true;
      throw error;
    }
  }

  private async apply(visit: Visit, limits: readonly RouteLimit[], taken: RequestDecision[]): Promise<true> {
    const { request, exchange } = visit;
    for (const { by, countsFailures, limit, place } of limits) {
      const keyOf = (): string => callerKey(by, request, place, this.runtime) ?? this.addressKeyOf(request);
      const decision = await limit.take(request, keyOf);
      if (!decision) continue;
      // The headers tell of the limit that is nearest to refusing.
      if (!decision.granted || taken.every(({ remaining }) => decision.remaining < remaining))
        showAllowance(exchange, decision);
      if (!decision.granted) {
        for (const earlier of taken) earlier.giveBack();
        this.emitRefusal(visit, limit.name, 'rate-limit');
        const message = `The limit "${limit.name}" was reached`;
        throw withoutStack(
          () => new RateLimitedException('RATE_LIMITED', message, { retryAfter: decision.waitMs }),
        );
      }
      taken.push(countsFailures && exchange ? lazy.keepOnlyIfFailed(decision, exchange) : decision);
    }
    return true;
  }

  private addressKeyOf(request: unknown): string {
    const upgrade = read(request, 'extra', 'request') as IncomingMessage | undefined;
    const app = upgrade && this.adapterHost.httpAdapter.getInstance<object>();
    const address = read(request, 'ip') ?? (app && addressOfUpgrade(app, upgrade));
    return lazy.addressKey(typeof address === 'string' ? address : '');
  }

  private emitRefusal({ route, exchange }: Visit, policy: string, reason: 'shed' | 'rate-limit'): void {
    this.runtime.events.emit({
      type: 'rejected',
      reason,
      policy,
      operation: route.operation,
      requestId: exchange?.id,
    });
  }
}

function visitOf(context: ExecutionContext, route: Route): Visit {
  if (context.getType() === 'http')
    return { route, request: context.getArgByIndex(0), exchange: exchangeIn(context) };
  const graphql: unknown = context.getArgByIndex(2);
  const request = read(graphql, 'req') ?? read(graphql, 'request');
  return { route, request, exchange: knownExchangeOf(request) };
}

/** The request, or a GraphQL field's `info`: the same object for the guard and the interceptor. */
function keyOf(context: ExecutionContext): object {
  return context.getArgByIndex(context.getType() === 'http' ? 0 : 3);
}

function showAllowance(
  exchange: HttpExchange | undefined,
  { burst, remaining, resetMs }: RequestDecision,
): void {
  if (!exchange || exchange.outgoing.headersSent) return;
  exchange.outgoing
    .setHeader('x-ratelimit-limit', burst)
    .setHeader('x-ratelimit-remaining', remaining)
    // Rounded first, so that a hair over 60 s does not become 61.
    .setHeader('x-ratelimit-reset', Math.ceil(Math.round(resetMs) / 1_000));
}
