import { startTimer } from '../../platform/src/internal.js';

const MAX_BYTES = 16_384;
/** The status has said what matters, so a slow body is not waited for. */
const MAX_WAIT_MS = 250;

/** Reads the start of an error response's body, parsed if it is JSON. The rest is dropped, which frees the connection. */
export async function readErrorBody({ body, headers }: Response): Promise<unknown> {
  if (!body) return undefined;
  const reader = (body as ReadableStream<Uint8Array>).getReader();
  const drop = (): void => void reader.cancel().catch(() => undefined);
  const cancelTimer = startTimer(MAX_WAIT_MS, drop);

  const chunks: Uint8Array[] = [];
  let text: string | undefined;
  try {
    let size = 0;
    for (let next = await reader.read(); !next.done; next = await reader.read()) {
      chunks.push(next.value);
      if ((size += next.value.length) >= MAX_BYTES) break;
    }
    text = Buffer.concat(chunks).toString('utf8', 0, MAX_BYTES);
    return headers.get('content-type')?.includes('json') ? JSON.parse(text) : text;
  } catch {
    // A body that breaks off, or is not the JSON that it claims to be, does not change the failure.
    return text;
  } finally {
    cancelTimer();
    drop();
  }
}
