import { nodeProcess } from '../../platform/src/internal.js';

const EVENTS = ['uncaughtException', 'unhandledRejection'] as const;
const MAX_KEPT = 10;

/** Collects the errors that would end the process or fail the test runner. Returns a function that restores the listeners. */
export function catchCrashes(crashes: unknown[]): () => void {
  const emitter: NodeJS.EventEmitter = nodeProcess;
  const record = (error: unknown): void => {
    if (crashes.length < MAX_KEPT) crashes.push(error);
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
