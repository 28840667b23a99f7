// Nest sends a returned file through its adapter's `reply`, and gives each file a stock error handler.
import { type HttpServer, StreamableFile } from '@nestjs/common';
import { read } from '../../../platform/src/internal.js';

/** Each file has its own copy of the handler, so only the source tells Nest's from the app's. */
const STOCK_HANDLER = String(new StreamableFile(new Uint8Array()).errorHandler);

/**
 * Tells of each file that is about to be sent with no error handler of the app's.
 * Watching each route's Observable for one would cost every request a tenth more.
 */
export function onUnhandledFile(
  adapter: Pick<HttpServer, 'reply'>,
  listener: (file: StreamableFile, request: unknown) => void,
): void {
  const reply = adapter.reply.bind(adapter);
  adapter.reply = (response: unknown, body: unknown, status?: number): unknown => {
    if (body instanceof StreamableFile && String(body.errorHandler) === STOCK_HANDLER)
      listener(body, read(response, 'request') ?? read(response, 'req'));
    return reply(response, body, status);
  };
}
