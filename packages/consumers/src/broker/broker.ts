import { BusinessException } from '../../../core/src/index.js';
import type { DeadReason } from './progress.js';

/** The key of `@Consumer` in a handler's extras, which Nest hands to the server. */
export const CONSUMER = 'nestjs-breakwater.consumer';

export type HeaderChanges = Readonly<Record<string, string | undefined>>;

/** A handler as Nest gives it to a server. It runs the guards, interceptors, pipes and filters too. */
export interface ServerHandler {
  (data: unknown, context: unknown): unknown;
  /** A further handler of the same event, which this one would call. */
  next?: ServerHandler | undefined;
  readonly isEventHandler?: boolean;
  readonly extras?: Readonly<Record<string, unknown>>;
}

/** The parts of one of Nest's transport servers that are used. */
export interface Server {
  readonly options?: Readonly<Record<string, unknown>>;
  getHandlers(): Map<unknown, ServerHandler>;
  getHandlerByPattern(pattern: unknown): ServerHandler | null;
  unwrap(): unknown;
}

/** One message, from its arrival until one of these methods has settled it. A header that is `undefined` is removed. */
export interface Delivery {
  header(name: string): string | undefined;
  /** The broker has taken it back, and will deliver it again. */
  readonly isLost: boolean;
  /** It is a dead letter of another consumer's. */
  readonly isForOthers: boolean;
  /** This process has had the message before. Resolves when that delivery has ended, and `header` has its progress. */
  readonly earlierDelivery?: Promise<void> | undefined;
  /** An earlier delivery left nothing to do. */
  readonly wasSettled?: boolean;
  /** What is left of the wait for which it was postponed. */
  readonly remainingWaitMs?: number;
  /** So many events of its pattern wait that it should be postponed before its first try. */
  readonly isBehindWaitingEvents?: boolean;
  /** Returns false if it must be postponed instead, however short the wait. */
  claimPlaceToWait?(headers: HeaderChanges): boolean;
  acknowledge(): void;
  /** Leaves it unchanged to its next delivery, when it is lost or the consumer closes. An adapter may remember the headers. */
  giveBack(headers: HeaderChanges): Promise<void>;
  /** The same with these headers, where no other consumer would see it again. Says whether it could. */
  handOver(headers: HeaderChanges): Promise<boolean>;
  /** Has it delivered again with these headers. `onClose` settles it, if they would be forgotten before then. */
  postpone(headers: HeaderChanges, waitMs: number, onClose: (() => Promise<void>) | undefined): Promise<void>;
  /** Resolves once the broker has stored a copy among the dead letters. Rejects, within a time limit, if it has not. */
  copyToDeadLetters(name: string | undefined, headers: HeaderChanges): Promise<void>;
}

/** What differs between brokers. */
export interface Broker {
  /** How long a message may wait in this process before it is postponed. */
  readonly holdLimitMs: number;
  deliveryOf(context: unknown, pattern: unknown): Delivery;
  /** Wraps a handler that does not settle its events, where the broker needs that done. */
  settling?(handler: ServerHandler): ServerHandler;
  /** Called once no message is being handled, before the server closes. */
  close?(): Promise<void>;
}

/** Makes a dead letter of a message that reached no consumer. The reason is `unreadable` by default. */
export type OnUnhandled = (delivery: Delivery, error: unknown, reason?: DeadReason) => Promise<void>;

export const noHandlerError = (): Error =>
  new BusinessException('NO_HANDLER', 'No handler has the pattern of this event', { status: 404 });

export function withHeaders(own: object | undefined, changes: HeaderChanges): Record<string, unknown> {
  return Object.fromEntries(
    Object.entries({ ...own, ...changes }).filter(([, value]) => value !== undefined),
  );
}

export function headerText(value: unknown): string | undefined {
  return typeof value === 'string' || Buffer.isBuffer(value) ? value.toString() : undefined;
}
