import { ROUTE_ARGS_METADATA } from '@nestjs/common/constants.js';
import { RouteParamtypes } from '@nestjs/common/enums/route-paramtypes.enum.js';
import type { ModulesContainer } from '@nestjs/core';
import { callMethod } from '../../../errors/src/internal.js';
import { type Handler, handlersIn } from '../binding/handlers.js';
import { answersMessage, handlerExtrasOf, isMessageHandler, patternsOf } from '../compat/route-metadata.js';
import type { Server } from './broker.js';
import { CONSUMER } from './consumer.options.js';

/** The handlers of one of a server's event patterns that have no `@Consumer`. */
export function plainHandlersOf(modules: ModulesContainer, server: Server): (pattern: unknown) => Handler[] {
  const plain = handlersIn(modules).filter(
    ({ method }) => isMessageHandler(method) && !answersMessage(method) && !handlerExtrasOf(method)[CONSUMER],
  );
  // Nest keeps a pattern that is an object as text of its own making.
  return (pattern) =>
    plain.filter(({ method }) =>
      patternsOf(method).some(
        (own) => own === pattern || callMethod(server, 'normalizePattern', own) === pattern,
      ),
    );
}

/** A handler that receives more than the payload may settle its message itself, also after it has returned. */
export function maySettleByHand({ type, key, method }: Handler): boolean {
  const decorated = Object.keys((Reflect.getMetadata(ROUTE_ARGS_METADATA, type, key) as object) ?? {});
  const declared = Reflect.getMetadata('design:paramtypes', type.prototype!, key) as unknown[] | undefined;
  // `@Payload()` has the number of `@Body()`.
  if (decorated.length > 0) return decorated.some((each) => !each.startsWith(`${RouteParamtypes.BODY}:`));
  return (declared ?? (method as { length: number })).length > 1;
}
