import { randomUUID } from 'node:crypto';
import { IdempotencyKey, IdempotencyKeys, type KeyRequest } from '../../../ledger/src/internal.js';
import { currentScope, type RequestContext } from '../context/scope.js';
import { attemptIn } from './attempt.js';

const keysByMessage = new WeakMap<RequestContext, IdempotencyKeys>();

/** The key of work that no guarded call encloses. It follows from the message that is being handled, or is random. */
export function rootKey(
  request: RequestContext | undefined,
  target: string,
  args: readonly unknown[],
): string {
  const source = request?.keySource;
  if (!source) return randomUUID();
  const keys = keysByMessage.get(request) ?? new IdempotencyKeys(undefined);
  keysByMessage.set(request, keys);
  const payload = args.filter((arg) => !source.isIncidental(arg));
  return keys.issue(request, new IdempotencyKey(source.seed), { target, payload, advice: '' }).value;
}

/** The key of a request that is being sent. Its attempt counts even if it has ended, since the next one sends it again. */
export function keyOfRequest(request: KeyRequest): IdempotencyKey {
  const scope = currentScope();
  const attempt = attemptIn(scope);
  if (attempt) return attempt.call.keys.issue(attempt, request);
  return new IdempotencyKey(rootKey(scope?.request, request.target, [request.payload]));
}
