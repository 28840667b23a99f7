import type { Transform } from 'node:stream';
import zlib from 'node:zlib';
import { Step } from '../../../ledger/src/internal.js';
import { declaring } from '../../../platform/src/internal.js';
import type { Outcome } from '../base/outcome.js';
import { ledgerUnlessExporting } from '../base/telemetry.js';
import type { Watcher } from '../base/watcher.js';
import { isBeingRead } from './stream-bodies.js';

const INFLATING = { seen: 'the inflating of an answer' };
const CREATORS = ['createGunzip', 'createInflate', 'createBrotliDecompress', 'createZstdDecompress'];

/** Explains the wait for zlib, which works on another thread, after a response's last byte has come. */
export const zlibWatcher: Watcher = {
  name: 'zlib',
  start(watch) {
    // fetch makes its own as the headers come, in the context of whoever opened the socket. Its body's reader waits.
    const madeByFetch = new WeakSet<object>();
    let isReceivingHeaders = false;
    watch.listen('undici:request:headers', () => {
      isReceivingHeaders = true;
      void Promise.resolve().then(() => (isReceivingHeaders = false));
    });
    watch.wrap(zlib, CREATORS, (self, args, create) => {
      const stream = create.apply(self, args) as object;
      if (isReceivingHeaders) madeByFetch.add(stream);
      return stream;
    });

    const prototype = declaring(
      Reflect.get(Reflect.get(zlib, 'Gunzip') as object, 'prototype'),
      '_transform',
    );
    watch.wrap<Transform>(prototype, '_transform', (stream, args, transform) => {
      const ledger = ledgerUnlessExporting(watch.context);
      if (!ledger || madeByFetch.has(stream) || !isBeingRead(stream)) return transform.apply(stream, args);
      const step = new Step(ledger, INFLATING, 'wait');
      const [chunk, encoding, callback] = args as [unknown, unknown, Outcome];
      // Bad data destroys the stream, and never calls back.
      const end = (): void => {
        stream.off('close', end);
        step.end();
      };
      stream.prependListener('close', end);
      return transform.call(
        stream,
        chunk,
        encoding,
        (...results: Parameters<Outcome>) => (end(), callback(...results)),
      );
    });
  },
};
