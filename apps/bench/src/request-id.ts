import { AsyncLocalStorage } from 'node:async_hooks';
import { randomUUID } from 'node:crypto';
import type { IncomingMessage, ServerResponse } from 'node:http';

const requestIds = new AsyncLocalStorage<string>();

/** The middleware that many apps write by hand, and that `forRoot()` replaces. */
export function requestId(request: IncomingMessage, response: ServerResponse, next: () => void): void {
  const id = String(request.headers['x-request-id'] ?? randomUUID());
  response.setHeader('x-request-id', id);
  requestIds.run(id, next);
}
