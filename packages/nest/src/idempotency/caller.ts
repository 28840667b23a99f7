import { isObject, read } from '../../../errors/src/internal.js';
import { toText, userOf } from '../routes/caller-key.js';
import { fingerprintOf } from './fingerprint.js';
import type { KeyedRequest } from './keyed-request.js';

/** The claims of a JWT that change when the same user gets a new token. */
const TOKEN_CLAIMS = new Set(['iat', 'nbf', 'exp', 'jti']);

export const hasUser = ({ userHolder }: KeyedRequest): boolean => Boolean(read(userHolder, 'user'));

export const userIdOf = ({ userHolder }: KeyedRequest): unknown => userOf(userHolder);

/** A digest of the request's user and host name. A user who has no id is compared by all their fields. */
export function callerOf(request: KeyedRequest): string {
  const user = read(request.userHolder, 'user') || undefined;
  const id = toText(userIdOf(request));
  return fingerprintOf([id || (isObject(user) ? withoutTokenClaims(user) : user), request.hostNames()]);
}

function withoutTokenClaims(user: object): object {
  return Object.fromEntries(Object.entries(user).filter(([name]) => !TOKEN_CLAIMS.has(name)));
}
