import { isPlain } from '../../../ledger/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import { isResendable } from './resend-read.js';

/** The arguments of a GET or HEAD as they were at the call, since the app may reuse its objects for another. */
export interface FetchRead {
  readonly url: string;
  readonly input: string | Request;
  readonly init: RequestInit;
  readonly headers: Headers;
  /** ky retries by itself, and sends no header that says so. */
  isFromKy(): boolean;
}

const KY_FRAME = /node_modules[\\/]ky[\\/]/;

/** Returns `undefined` for any other request, and for arguments that cannot be copied. */
export function fetchReadOf(input: unknown, given: unknown): FetchRead | undefined {
  try {
    return copyRead(input, (given ?? {}) as RequestInit);
  } catch {
    // `fetch` itself says what is wrong with them.
    return undefined;
  }
}

function copyRead(input: unknown, init: RequestInit): FetchRead | undefined {
  const request = input instanceof Request ? input : undefined;
  if (!isResendable(init.method ?? request?.method ?? 'GET') || !isPlain(init)) return undefined;
  const given = init.headers ?? request?.headers;
  if (read(given, 'next')) return undefined; // An iterator can be read only once.

  const url = request?.url ?? (typeof input === 'string' ? input : (input as URL).href);
  if (typeof url !== 'string') return undefined;
  const headers = new Headers(given);
  // ky always passes a `Request`, so other calls do not pay for a stack.
  const caller: { stack?: string } = {};
  if (request) Error.captureStackTrace(caller, fetchReadOf);
  return {
    url,
    input: request ?? url,
    init: { ...init, headers },
    headers,
    isFromKy: () => KY_FRAME.test(String(caller.stack)),
  };
}
