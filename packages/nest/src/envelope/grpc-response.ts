import { unescape } from 'node:querystring';
import { callMethod, read, readText, unlessThrown } from '../../../platform/src/internal.js';
import type { Answer } from './envelope.js';
import { isStatusIn, type ResponseDraft } from './standard-responses.js';

/** Half of what a gRPC client takes in all its metadata. */
const MAX_DETAILS_LENGTH = 4_096;

/** The metadata for the parts of the envelope that a gRPC status cannot hold. */
export function grpcHeadersOf({ status, code, details }: Answer): Record<string, string> {
  const encoded = details === undefined ? '' : Buffer.from(JSON.stringify(details)).toString('base64url');
  return {
    'x-error-status': String(status),
    'x-error-code': encodeURIComponent(code),
    ...(encoded !== '' && encoded.length <= MAX_DETAILS_LENGTH && { 'x-error-details': encoded }),
  };
}

/** The envelope that a gRPC service with this library sent, if the error carries one. */
export function responseInGrpcError(error: unknown): ResponseDraft | undefined {
  const headers = callMethod(read(error, 'metadata'), 'getMap');
  const [status, code] = [Number(readText(headers, 'x-error-status')), readText(headers, 'x-error-code')];
  if (!code || !isStatusIn(status, 400, 599)) return undefined;
  const json = Buffer.from(readText(headers, 'x-error-details') ?? '', 'base64url').toString();
  const details = unlessThrown((): unknown => JSON.parse(json));
  return { status, code: unescape(code), message: readText(error, 'details'), details };
}
