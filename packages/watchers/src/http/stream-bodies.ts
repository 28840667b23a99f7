import { errorMonitor } from 'node:events';
import type { Readable } from 'node:stream';
import { BodyRead, type Ledger } from '../../../ledger/src/internal.js';
import { wrap } from '../../../platform/src/internal.js';

/** Whether something is taking what the stream gives. */
export function isBeingRead(stream: Readable): boolean {
  return stream.readableFlowing === true || stream.listenerCount('readable') > 0;
}

/** A response body explains a wait from when something begins to read it. It adds no reader of its own. */
export function watchBody(body: Readable, ledger: Ledger): void {
  let step: BodyRead | undefined;
  const begin = (): void => {
    if (!body.readableEnded && !body.destroyed) step ??= new BodyRead(ledger);
  };
  const end = (error?: unknown): void => {
    step?.finish(error);
    step = undefined;
  };
  wrap(body, 'push', (self, args, push) => (step?.noteProgress(), push.apply(self, args)));
  body
    .on('newListener', (event) => event === 'readable' && begin())
    .on('resume', () => isBeingRead(body) && begin())
    .on('pause', () => end())
    .on(errorMonitor, end)
    .prependListener('end', () => end())
    .prependListener('close', () => end());
  if (isBeingRead(body)) begin();
}
