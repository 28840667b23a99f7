import type { ExecutionContext } from '@nestjs/common';
import type { Propagation } from '../../../core/src/internal.js';
import { callMethod, processWide, read } from '../../../platform/src/internal.js';
import { answersMessage } from '../compat/route-metadata.js';
import { messageScopeOf } from '../request/entry-scope.js';
import { headersIn } from '../request/message-headers.js';
import type { Handle } from '../request/message-scope.js';

/** The RabbitMQ channels whose messages come again unless they are acknowledged. */
export const acknowledgingChannels = processWide('acknowledging-channels', () => new WeakSet<object>());

/** By controller, since Nest does not say which app a handler is run for. */
export const propagations = processWide('propagations', () => new WeakMap<object, Propagation>());

/**
 * Opens a message's context once the guards have let it through, also where no global interceptor runs, as in a
 * hybrid app. `proceed` runs the interceptors around the handler that it is given.
 */
export function enterMessage(
  context: ExecutionContext,
  handle: Handle,
  proceed: (handle: Handle) => unknown,
): unknown {
  const scope = messageScopeOf(context);
  const isEvent = !answersMessage(context.getHandler());
  scope.handlerName = `${context.getClass().name}.${context.getHandler().name}`;
  const propagation = propagations.get(context.getClass());
  if (propagation?.isOn) propagation.receive(scope, isEvent ? undefined : incomingDeadlineOf(context));

  let onHandled: (() => void) | undefined;
  if (isEvent && !isRedelivered(context.getArgByIndex(1)))
    scope.onlyDelivery = new Promise((resolve) => (onHandled = resolve));
  const end = (): void => {
    scope.isHandled = true;
    onHandled?.();
  };
  return scope.enter(context, onHandled || scope.deadline ? () => handle().finally(end) : handle, proceed);
}

/** Kafka delivers a message again if its handler fails. */
function isRedelivered(context: unknown): boolean {
  return (
    callMethod(context, 'getConsumer') !== undefined ||
    acknowledgingChannels.has(callMethod(context, 'getChannelRef') as object)
  );
}

function incomingDeadlineOf(context: ExecutionContext): Parameters<Propagation['receive']>[1] {
  const [, metadata, grpcCall] = context.getArgs<unknown[]>();
  const [headers, deadline] = [headersIn(metadata), callMethod(grpcCall, 'getDeadline')];
  if (deadline === undefined) return { headers };
  return {
    headers,
    leftMs: Number(deadline) - Date.now(),
    onCancel: (cancel) =>
      read(grpcCall, 'cancelled') ? cancel() : callMethod(grpcCall, 'once', 'cancelled', cancel),
  };
}
