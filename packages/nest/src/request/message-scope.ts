import type { ArgumentsHost, ExecutionContext } from '@nestjs/common';
import { isObservable } from 'rxjs';
import {
  REQUEST_ID_HEADER,
  type RequestContext,
  RequestScope,
  runInScope,
  type Sent,
} from '../../../core/src/internal.js';
import { toText, userOf } from './user.js';
import { handleIn } from './handle-in.js';
import { headersIn, messageKeyOf, patternOf } from './message-headers.js';

export type Handle = () => Promise<unknown>;

/** The scope of one message, gateway event, or GraphQL operation over a WebSocket. */
export class MessageScope extends RequestScope {
  isAwaited = false;
  /** The handler's function has returned. */
  isHandled = false;
  onlyDelivery: Promise<void> | undefined;
  /** `Class.method`, once the guards have let the message through. */
  handlerName: string | undefined;

  constructor(
    readonly host: ArgumentsHost,
    offeredId: unknown = host.getType() === 'rpc'
      ? headersIn(host.getArgByIndex(1))[REQUEST_ID_HEADER]
      : undefined,
  ) {
    super(offeredId);
  }

  get isAnswered(): boolean {
    return this.isHandled && !this.isAwaited;
  }

  override get sent(): Sent | undefined {
    if (this.host.getType() !== 'rpc') return undefined;
    return { data: this.host.getArgByIndex(0), headers: headersIn(this.host.getArgByIndex(1)) };
  }

  /** With the handler's name, since two handlers of one message do different work. */
  get keySource(): RequestContext['keySource'] {
    const [, context, call] = this.host.getArgs<unknown[]>();
    const key = this.handlerName && messageKeyOf(context);
    if (!key) return undefined;
    const incidental = new Set([context, call]);
    return { seed: JSON.stringify([this.handlerName, key]), isIncidental: (arg) => incidental.has(arg) };
  }

  /** With the user, since a sender chooses the key, and must not be given the result of another's work. */
  get message(): RequestContext['message'] {
    const { host, keySource } = this;
    if (host.getType() !== 'rpc') return undefined;
    const user = toText(userOf(host.getArgByIndex(1)));
    return { id: keySource && JSON.stringify([keySource.seed, patternOf(host), user]) };
  }

  isFor(host: ArgumentsHost): boolean {
    return this.host.getArgs() === host.getArgs();
  }

  /** Runs the interceptors, by `proceed`, around the pipes and the handler, which are `handle`. */
  enter(_context: ExecutionContext, handle: Handle, proceed: (handle: Handle) => unknown): unknown {
    const result = runInScope(this, () => proceed(handle));
    // Nest 12 runs the interceptors only when their Observable is subscribed to.
    return Promise.resolve(result).then((value) =>
      isObservable(value) ? handleIn(this, { handle: () => value }) : value,
    );
  }

  /** Returns true if this scope handles the error itself, so that no filter should. */
  takeFailure(_error: unknown): boolean {
    return false;
  }
}
