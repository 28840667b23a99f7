import type { ModulesContainer } from '@nestjs/core';
import {
  answersMessage,
  type Handler,
  handlerExtrasOf,
  handlersIn,
  isMessageHandler,
  patternsOf,
  takesMoreThanPayload,
} from '../../nest/src/internal.js';
import { callMethod } from '../../platform/src/internal.js';
import { CONSUMER, type Server } from './broker/broker.js';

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

/** A handler that has the context may settle its message itself, also after it has returned. */
export const maySettleByHand = ({ type, key }: Handler): boolean =>
  takesMoreThanPayload({ host: type.prototype!, key });
