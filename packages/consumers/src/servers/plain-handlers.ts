import type { ModulesContainer } from '@nestjs/core';
import {
  answersMessage,
  type Handler,
  handlerExtrasOf,
  handlersIn,
  isMessageHandler,
  patternsOf,
  takesMoreThanPayload,
} from '../../../nest/src/internal.js';
import { callMethod } from '../../../platform/src/internal.js';
import type { Server } from '../broker/broker-adapter.js';
import { consumerIn } from '../options/declaration.js';

/** The handlers of one of a server's event patterns that have no `@Consumer`. */
export function plainHandlersOf(modules: ModulesContainer, server: Server): (pattern: unknown) => Handler[] {
  const plain = handlersIn(modules).filter(
    ({ method }) =>
      isMessageHandler(method) && !answersMessage(method) && !consumerIn(handlerExtrasOf(method)),
  );
  // Nest normalizes an object pattern to a string.
  return (pattern) =>
    plain.filter(({ method }) =>
      patternsOf(method).some(
        (own) => own === pattern || callMethod(server, 'normalizePattern', own) === pattern,
      ),
    );
}

/** A handler that has the context may settle its message itself, also after it has returned. */
export const maySettleByHand = ({ type, key }: Handler): boolean =>
  takesMoreThanPayload({ host: type.prototype!, key });
