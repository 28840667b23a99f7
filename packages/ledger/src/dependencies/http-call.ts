import { LRUCache } from '../../../platform/src/internal.js';
import { isReadMethod } from '../record/http-request.js';
import { dependencyList } from './dependency-list.js';
import { addressOfUrl, type EndCall, type Remote, type RemoteCall } from './remote-call.js';

const MAX_ORIGINS = 200;

/** Parsing a URL costs more than the rest of counting a call. */
const remotes = new LRUCache<string, Remote>({ max: MAX_ORIGINS });

/** `headerNames` gives any text that has the names of the request's headers in it. */
export function httpCall(
  origin: string,
  method: string,
  path: string,
  headerNames: () => string,
): RemoteCall {
  let remote = remotes.get(origin);
  if (!remote) remotes.set(origin, (remote = { kind: 'http', address: addressOfUrl(origin) }));
  const statement = { kind: isReadMethod(method) ? 'read' : 'write', seen: method.toUpperCase() } as const;
  return { remote, statement, detail: path, hasIdempotencyKey: () => /idempotency-key/i.test(headerNames()) };
}

/** What a call that got this status ended with. A 4xx is no error of the dependency's, but nor was its work done. */
export const errorForStatus = (status: number): unknown =>
  status >= 500 ? status : status >= 400 ? false : undefined;

/** For a client that may tell of one end twice. `sender` is the request that made the call. */
export function onlyOnce(end: EndCall | undefined, sender?: object): EndCall | undefined {
  let hasEnded = false;
  return (
    end &&
    ((error) => {
      if (hasEnded) return;
      hasEnded = true;
      if (error) dependencyList.failFor(sender, end, error);
      else end(error);
    })
  );
}
