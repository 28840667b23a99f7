import { BusinessException } from '../../../core/src/index.js';
import type { Flag } from '../../../platform/src/internal.js';
import type { HeaderChanges } from './headers.js';
import type { DeadReason } from './progress.js';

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

/** One message, from its arrival until it is settled: acknowledged, postponed or returned to the broker. */
export interface BrokerMessage {
  header(name: string): string | undefined;
  /** The broker has taken the message back, as after a lost connection, and will deliver it again. */
  readonly isLost: boolean;
  /** Nothing is to be done: the message is another consumer's dead letter, or an earlier delivery settled it. */
  readonly shouldSkip: boolean;
  /** This process has had the message before. Resolves when that delivery has ended, and `header` has its progress. */
  readonly earlierDelivery?: Promise<void> | undefined;
  /** What is left of the wait for which the message was postponed. */
  readonly remainingWaitMs?: number;
  /** So many events of the same pattern are waiting that this one should be postponed before its first attempt. */
  readonly isBehindWaitingEvents?: boolean;
  /** Asks to wait in this process. Returns false if the message must be postponed, however short the wait. */
  reserveWaitSlot?(headers: HeaderChanges): boolean;
  acknowledge(): void;
  /** Returns the message unchanged, when it is lost or the consumer closes. An adapter may remember the headers. */
  returnToBroker(headers: HeaderChanges): Promise<void>;
  /** Returns the message with these headers. Kafka cannot, since every other group would receive the copy too. */
  returnWithProgress?(headers: HeaderChanges): Promise<void>;
  /** Has the message delivered again later, with these headers. `onClose` settles it if a shutdown would lose them. */
  postpone(headers: HeaderChanges, waitMs: number, onClose: (() => Promise<void>) | undefined): Promise<void>;
  /** Resolves once the broker has stored a copy among the dead letters. Rejects, within a time limit, if it has not. */
  copyToDeadLetters(name: string | undefined, headers: HeaderChanges): Promise<void>;
}

/** Connects `@Consumer` to one kind of broker. */
export interface BrokerAdapter {
  /** How long a message may wait in this process before it is postponed. */
  readonly holdLimitMs: number;
  toBrokerMessage(context: unknown, pattern: unknown): BrokerMessage;
  /** Wraps a handler that has no `@Consumer`, so that its events are acknowledged too. */
  withAutoAck?(handler: ServerHandler): ServerHandler;
  /** Called during shutdown, once no message is being handled. */
  drain(): Promise<void>;
  /** Closes the adapter's own connections just before the server closes, even if the drain timed out. */
  close(): Promise<void>;
}

/** The server that an adapter works for, and reports to. */
export interface AdapterHost {
  readonly server: Server;
  /** Raised when the server begins to close. */
  readonly stopping: Flag;
  /** Makes a dead letter of a message that reached no consumer. The reason is `unreadable` by default. */
  onUnhandled(message: BrokerMessage, error: unknown, reason?: DeadReason): Promise<void>;
  /** No more events arrive, until `onRunning` is called. */
  onStopped(error: unknown): void;
  onRunning(): void;
}

/** The name of a queue or topic, with this added, is the default destination of its dead letters. */
export const DEAD_SUFFIX = '.dead';

export const noHandlerError = (): Error =>
  new BusinessException('NO_HANDLER', 'No handler has the pattern of this event', { status: 404 });

/** Resolves to whether the broker did what it was asked. */
export const succeeds = (request: Promise<unknown>): Promise<boolean> =>
  request.then(() => true).catch(() => false);
