/** A request's headers, as `fetch` and axios both keep them. */
export interface RequestHeaders {
  has(name: string): boolean;
  get(name: string): unknown;
}

/** Each is sent by a family of SDKs that retry by default. */
const HEADERS_OF_RETRYING_SDKS = [
  'x-stainless-retry-count', // OpenAI, Anthropic, Groq, Cloudflare and more
  'x-stainless-lang',
  'x-fern-language',
  'amz-sdk-invocation-id',
  'x-goog-api-client',
  'x-ms-client-request-id',
  'x-stripe-client-user-agent',
];

const METHOD_OVERRIDES = ['x-http-method-override', 'x-http-method', 'x-method-override'];

export function isFromRetryingSdk(headers: RequestHeaders): boolean {
  return (
    HEADERS_OF_RETRYING_SDKS.some((name) => headers.has(name)) ||
    String(headers.get('user-agent')).includes('ai-sdk/')
  );
}

/** A GET that names another method in a header or in its query may write. */
export const overridesMethod = (url: string, headers: RequestHeaders): boolean =>
  /[?&]_method=/i.test(url) || METHOD_OVERRIDES.some((name) => headers.has(name));
