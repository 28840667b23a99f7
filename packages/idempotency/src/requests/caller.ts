import { toText, userOf } from '../../../nest/src/internal.js';
import { isObject, read } from '../../../platform/src/internal.js';
import { fingerprintOf } from './fingerprint.js';
import type { KeyedRequest } from './keyed-request.js';

/** The claims of a JWT that change when the same user gets a new token. */
const TOKEN_CLAIMS = new Set(['iat', 'nbf', 'exp', 'jti']);

/** The fields of a user that usually say among whom their id is unique. */
const TENANT_FIELDS = ['tenant', 'org', 'organization', 'workspace', 'account', 'company', 'team']
  .flatMap((name) => [name, `${name}Id`, `${name}_id`])
  .concat('iss', 'tid', 'realm');

export const hasUser = ({ userHolder }: KeyedRequest): boolean => Boolean(read(userHolder, 'user'));

/** A digest of the request's user and, unless a tenant stands in for that, its host name. A user who has no id is compared by all their fields. */
export function callerOf(request: KeyedRequest, hasTenant: boolean): string {
  const user = read(request.userHolder, 'user') || undefined;
  const id = toText(userOf(request.userHolder));
  const tenant = TENANT_FIELDS.map((field) => idOf(read(user, field)));
  return fingerprintOf([
    id || (isObject(user) ? withoutTokenClaims(user) : user),
    tenant,
    hasTenant ? [] : (request.hostNames?.() ?? []),
  ]);
}

/** A tenant may be given as its id, or as an entity that has one. */
function idOf(value: unknown): string | undefined {
  const isEntity = isObject(value) && typeof read(value, 'toHexString') !== 'function';
  return toText(isEntity ? userOf({ user: value }) : value);
}

function withoutTokenClaims(user: object): object {
  return Object.fromEntries(Object.entries(user).filter(([name]) => !TOKEN_CLAIMS.has(name)));
}
