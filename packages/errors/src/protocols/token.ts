// What JWT and OAuth libraries say of a token or a grant. What they say of our keys or options is left a 5xx.
import { callMethod, namesOf, read, readInteger, readText } from '../../../platform/src/internal.js';
import type { FullVerdict, Input } from '../verdict/verdict.js';
import { BUSINESS } from '../verdict/verdicts.js';

const BAD_TOKEN: FullVerdict = { ...BUSINESS, answer: { status: 401 } };
const JWT = /(?<![\w-])eyJ[\w-]*\.([\w-]*)\./g;

/** The value could not be parsed as a token, so nothing shows where it came from. */
const UNREADABLE = new RegExp(
  '^(jwt (malformed|must be (provided|a string))|invalid token|ERR_J(WS|WT|WE)_INVALID|ERR_JWE_DECRYPTION_FAILED|' +
    'FAST_JWT_(MALFORMED|INVALID_PAYLOAD|INVALID_TYPE)|JwtParseError)$',
);
const REFUSED = new RegExp(
  '^(TokenExpiredError|NotBeforeError|invalid (signature|algorithm|(nbf|exp) value)|jwt signature is required|' +
    'jwt (audience|issuer|subject|jwtid|nonce) invalid.*|please specify "none".*|SigningKeyNotFoundError|' +
    'ERR_(JWT_EXPIRED|JWT_CLAIM_VALIDATION_FAILED|JWS_SIGNATURE_VERIFICATION_FAILED|JOSE_ALG_NOT_ALLOWED|JWKS_NO_MATCHING_KEY)|' +
    'FAST_JWT_(EXPIRED|INACTIVE|INVALID_(SIGNATURE|ALGORITHM|CLAIM_VALUE|CLAIM_TYPE)|MISSING_(SIGNATURE|REQUIRED_CLAIM))|' +
    'JwtInvalid(Claim|Signature)Error|auth/(id-token|session-cookie)-(expired|revoked))$',
);

/** passport-oauth2, and versions 5 and 6 of openid-client. */
const OAUTH_CLASSES =
  /^(TokenError|AuthorizationError|OPError|ResponseBodyError|AuthorizationResponseError)$/;

export function recogniseToken(error: object): FullVerdict | undefined {
  const names = namesOf(error);
  const code = readText(error, 'code') ?? '';
  const words = [
    ...names,
    code,
    names.includes('JsonWebTokenError') ? (readText(error, 'message') ?? '') : '',
  ];
  if (words.some((word) => UNREADABLE.test(word)) || isBrokenPayload(error, names)) return BAD_TOKEN;
  if (words.some((word) => REFUSED.test(word)))
    return { ...BAD_TOKEN, isCausedBy: holdsToken(expiryIn(error)) };

  const isBadGrant =
    names.some((name) => OAUTH_CLASSES.test(name)) &&
    /^(invalid_grant|access_denied)$/.test(readText(error, 'error') ?? code);
  return isBadGrant
    ? { ...BAD_TOKEN, isCausedBy: ({ name }) => /^(code|error|refresh_?token)$/i.test(name) }
    : undefined;
}

/** jsonwebtoken lets `JSON.parse` throw. */
function isBrokenPayload(error: object, names: readonly string[]): boolean {
  return (
    names.includes('SyntaxError') && /jws[\\/]lib[\\/]verify-stream/.test(readText(error, 'stack') ?? '')
  );
}

function expiryIn(error: object): number | undefined {
  const expiredAt = callMethod(read(error, 'expiredAt'), 'getTime');
  // With `maxAge`, jsonwebtoken gives a time that is not in the token.
  if (typeof expiredAt === 'number' && readText(error, 'message') === 'jwt expired') return expiredAt / 1_000;
  return readInteger(error, 'payload', 'exp');
}

/** Where the error tells the token's expiry, that shows whether it was the client's token or one of ours. */
function holdsToken(expiry: number | undefined): (input: Input) => boolean {
  return ({ text }) =>
    [...text.matchAll(JWT)].some(
      ([, claims = '']) =>
        expiry === undefined || claims === '' || Buffer.from(claims, 'base64url').includes(String(expiry)),
    );
}
