import { readText } from '../../../platform/src/internal.js';
import { table } from '../verdict/table.js';
import type { FullVerdict } from '../verdict/verdict.js';
import {
  ERROR_RESPONSE,
  BROKEN,
  CONNECT_TIMEOUT,
  INTERRUPTED,
  LOCAL_FAULT,
  MISUSE,
  TIMED_OUT,
  UNREACHABLE,
  UNTRUSTED,
} from '../verdict/verdicts.js';

// prettier-ignore
const byCode = table<string>(
  [UNREACHABLE, ['ECONNREFUSED', 'ENOTFOUND', 'EAI_AGAIN', 'EAI_FAIL', 'EAI_NODATA', 'EAI_NONAME', 'ESERVFAIL',
    'EADDRNOTAVAIL', 'ERR_HTTP2_GOAWAY_SESSION', 'ERR_HTTP2_INVALID_SESSION']],
  [CONNECT_TIMEOUT, ['UND_ERR_CONNECT_TIMEOUT', 'ERR_SOCKET_CONNECTION_TIMEOUT', 'ERR_TLS_HANDSHAKE_TIMEOUT']],
  [INTERRUPTED, ['ECONNRESET', 'ECONNABORTED', 'EPIPE', 'ENOTCONN', 'ESHUTDOWN', 'ENETRESET', 'ENETDOWN',
    'ENETUNREACH', 'EHOSTDOWN', 'EHOSTUNREACH', 'ENOBUFS', 'EMFILE', 'ENFILE', 'EAGAIN', 'EBUSY',
    'ERR_SOCKET_CLOSED', 'ERR_SOCKET_CLOSED_BEFORE_CONNECTION', 'ERR_STREAM_PREMATURE_CLOSE',
    'ERR_HTTP2_STREAM_ERROR', 'ERR_HTTP2_SESSION_ERROR', 'ERR_HTTP2_STREAM_CANCEL', 'ERR_NETWORK',
    'UND_ERR_SOCKET', 'UND_ERR_RES_CONTENT_LENGTH_MISMATCH', 'HPE_INVALID_EOF_STATE']],
  [TIMED_OUT, ['ETIMEDOUT', 'ESOCKETTIMEDOUT', 'ERR_SOCKET_TIMEOUT', 'UND_ERR_HEADERS_TIMEOUT',
    'UND_ERR_BODY_TIMEOUT']],
  [UNTRUSTED, ['CERT_HAS_EXPIRED', 'CERT_NOT_YET_VALID', 'CERT_REVOKED', 'CERT_UNTRUSTED', 'CERT_REJECTED',
    'CERT_SIGNATURE_FAILURE', 'CERT_CHAIN_TOO_LONG', 'DEPTH_ZERO_SELF_SIGNED_CERT', 'SELF_SIGNED_CERT_IN_CHAIN',
    'UNABLE_TO_GET_ISSUER_CERT', 'UNABLE_TO_GET_ISSUER_CERT_LOCALLY', 'UNABLE_TO_VERIFY_LEAF_SIGNATURE',
    'INVALID_CA', 'INVALID_PURPOSE', 'HOSTNAME_MISMATCH', 'ERR_TLS_CERT_ALTNAME_INVALID',
    'ERR_SSL_WRONG_VERSION_NUMBER', 'UND_ERR_PRX_TLS']],
  [ERROR_RESPONSE, ['HPE_INVALID_CONSTANT', 'HPE_HEADER_OVERFLOW', 'UND_ERR_HEADERS_OVERFLOW',
    'UND_ERR_RES_EXCEEDED_MAX_SIZE', 'ERR_FR_TOO_MANY_REDIRECTS', 'ERR_TOO_MANY_REDIRECTS',
    'ERR_BODY_PARSE_FAILURE', 'ERR_BAD_RESPONSE']],
  [BROKEN, ['ENOSPC', 'EDQUOT', 'EROFS', 'EIO', 'ENOMEM', 'EPROTO']],
  [LOCAL_FAULT, ['ENOENT', 'EEXIST', 'EACCES', 'EPERM', 'EISDIR', 'ENOTDIR', 'ENOTEMPTY', 'ENAMETOOLONG']],
  [MISUSE, ['ERR_INVALID_URL', 'ERR_INVALID_PROTOCOL', 'ERR_UNESCAPED_CHARACTERS', 'ERR_INVALID_CHAR',
    'ERR_INVALID_HTTP_TOKEN', 'ERR_HTTP_INVALID_HEADER_VALUE', 'ERR_INVALID_ARG_TYPE', 'ERR_INVALID_ARG_VALUE',
    'ERR_BAD_OPTION', 'ERR_BAD_OPTION_VALUE', 'ERR_UNSUPPORTED_PROTOCOL', 'UND_ERR_INVALID_ARG',
    'UND_ERR_NOT_SUPPORTED', 'UND_ERR_CLOSED']],
);

/** Node's system calls and got's phases that come before anything is sent. */
const BEFORE_SENDING = new Set<unknown>(['connect', 'getaddrinfo', 'lookup', 'secureConnect']);
const TLS_CUT_SHORT = 'Client network socket disconnected before secure TLS connection was established';

/** HTTP/2 promises that a server which refuses a stream has done nothing with it. */
export function isRefusedStream(error: unknown): boolean {
  return readText(error, 'message') === 'Stream closed with error code NGHTTP2_REFUSED_STREAM';
}

/** Codes of the operating system, TLS, node:http and undici. */
export function recogniseSocket(error: object): FullVerdict | undefined {
  if (isRefusedStream(error)) return UNREACHABLE;
  const code = readText(error, 'code');
  const message = readText(error, 'message');
  // axios gives its own timeout the code of an aborted connection.
  const found = code === 'ECONNABORTED' && !readText(error, 'syscall') ? TIMED_OUT : byCode(code);

  const phase = readText(error, 'syscall') ?? readText(error, 'event');
  if (!found || !(BEFORE_SENDING.has(phase) || message === TLS_CUT_SHORT)) return found;
  // A Unix socket's file is missing while its server restarts.
  return code === 'ENOENT' ? UNREACHABLE : { ...found, delivery: 'not-sent' };
}
