// The metadata that Nest's and GraphQL's decorators leave on a handler.
import { RequestMethod } from '@nestjs/common';
import {
  EXCEPTION_FILTERS_METADATA,
  METHOD_METADATA,
  REDIRECT_METADATA,
  RENDER_METADATA,
  RESPONSE_PASSTHROUGH_METADATA,
  ROUTE_ARGS_METADATA,
  SSE_METADATA,
} from '@nestjs/common/constants.js';
import { RouteParamtypes } from '@nestjs/common/enums/route-paramtypes.enum.js';

/** A method, by the prototype that declares it. */
export interface MethodPlace {
  readonly host: object;
  readonly key: string | symbol;
}

/** The route's method, or `undefined` if this is not a route handler. */
function requestMethodOf({ host, key }: MethodPlace): RequestMethod | undefined {
  // Read from the class, not from our wrapper: a later decorator may have wrapped that in turn.
  const handler: unknown = Reflect.get(host, key);
  return typeof handler === 'function'
    ? (Reflect.getMetadata(METHOD_METADATA, handler) as RequestMethod | undefined)
    : undefined;
}

export function isRoute(method: MethodPlace): boolean {
  return requestMethodOf(method) !== undefined;
}

export function isRouteHandler(handler: object): boolean {
  return Reflect.hasMetadata(METHOD_METADATA, handler);
}

/** A route, or a GraphQL query or mutation: what a request can be counted at. */
export function isEntryPoint(handler: object): boolean {
  const resolverType: unknown = Reflect.getMetadata('graphql:resolver_type', handler);
  return isRouteHandler(handler) || resolverType === 'Query' || resolverType === 'Mutation';
}

/** Whether this is a microservice's request-response handler, as opposed to an event handler. */
export function answersMessage(handler: object): boolean {
  return Reflect.getMetadata('microservices:handler_type', handler) === 1;
}

export function isMessageHandler(handler: object): boolean {
  return Reflect.hasMetadata('microservices:handler_type', handler);
}

const EXTRAS = 'microservices:pattern_extras';

/** What Nest passes to the server with a message's handler. */
export function handlerExtrasOf(handler: object): Readonly<Record<string, unknown>> {
  return (Reflect.getMetadata(EXTRAS, handler) as Record<string, unknown> | undefined) ?? {};
}

export function addHandlerExtras(handler: object, extras: object): void {
  Reflect.defineMetadata(EXTRAS, { ...handlerExtrasOf(handler), ...extras }, handler);
}

export function patternsOf(handler: object): readonly unknown[] {
  return (Reflect.getMetadata('microservices:pattern', handler) as unknown[] | undefined) ?? [];
}

/** Whether the handler has `@Render` or `@Redirect`, so that its result is not sent as JSON. */
export function rendersOrRedirects(handler: object): boolean {
  return Reflect.hasMetadata(RENDER_METADATA, handler) || Reflect.hasMetadata(REDIRECT_METADATA, handler);
}

export function isReadRoute(method: MethodPlace): boolean {
  const requestMethod = requestMethodOf(method);
  return requestMethod === RequestMethod.GET || requestMethod === RequestMethod.HEAD;
}

export function sendsEvents(handler: object): boolean {
  return Reflect.hasMetadata(SSE_METADATA, handler);
}

export function usesFilters(handlerOrClass: object): boolean {
  return Reflect.hasMetadata(EXCEPTION_FILTERS_METADATA, handlerOrClass);
}

/** Whether the handler takes the response, and with it the duty to send it. */
export function answersByItself(method: MethodPlace): boolean {
  const { host, key } = method;
  if (requestMethodOf(method) === undefined) return false;
  if (Reflect.getMetadata(RESPONSE_PASSTHROUGH_METADATA, host.constructor, key)) return false;
  const parameters =
    (Reflect.getMetadata(ROUTE_ARGS_METADATA, host.constructor, key) as object | undefined) ?? {};
  return Object.keys(parameters).some(
    (parameter) =>
      parameter.startsWith(`${RouteParamtypes.RESPONSE}:`) ||
      parameter.startsWith(`${RouteParamtypes.NEXT}:`),
  );
}

/** Whether a message's handler receives more than its payload, such as the context. */
export function takesMoreThanPayload({ host, key }: MethodPlace): boolean {
  const decorated = Object.keys(
    (Reflect.getMetadata(ROUTE_ARGS_METADATA, host.constructor, key) as object) ?? {},
  );
  // `@Payload()` has the number of `@Body()`.
  if (decorated.length > 0) return decorated.some((each) => !each.startsWith(`${RouteParamtypes.BODY}:`));
  const declared: unknown = Reflect.getMetadata('design:paramtypes', host, key) ?? Reflect.get(host, key);
  return (declared as { length: number }).length > 1;
}
