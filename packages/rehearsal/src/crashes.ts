import { nodeProcess } from '../../platform/src/internal.js';

const EVENTS = ['uncaughtException', 'unhandledRejection'] as const;
const MAX_KEPT = 10;

/** An error that nothing handled. */
export interface Crash {
  readonly error: unknown;
  /** A promise was rejected. Otherwise the error was thrown, as by a client that has no `error` listener. */
  readonly isRejection: boolean;
}

/** Collects the errors that would end the process or fail the test runner. Returns a function that restores the listeners. */
export function catchCrashes(crashes: Crash[], isIgnored: (promise: object) => boolean): () => void {
  const emitter: NodeJS.EventEmitter = nodeProcess;
  const record = (error: unknown, source: object | string): void => {
    const isRejection = typeof source === 'object';
    if (crashes.length < MAX_KEPT && !(isRejection && isIgnored(source)))
      crashes.push({ error, isRejection });
  };
  const others = EVENTS.map((event) => [event, emitter.rawListeners(event) as (() => void)[]] as const);
  for (const event of EVENTS) emitter.removeAllListeners(event).on(event, record);
  return () => {
    for (const [event, listeners] of others) {
      emitter.off(event, record);
      for (const listener of listeners) emitter.on(event, listener);
    }
  };
}
