// Express marks an app that is mounted in another with `parent`.
import type { IncomingMessage, ServerResponse } from 'node:http';

/** The parts of an Express app that are used. */
export interface ExpressApp {
  readonly parent?: unknown;
  use(middleware: (request: IncomingMessage, response: ServerResponse, next: () => void) => void): unknown;
}

/** A mounted app must leave the routes that it does not know to its parent. */
export function isMounted(express: ExpressApp): boolean {
  return express.parent !== undefined;
}
