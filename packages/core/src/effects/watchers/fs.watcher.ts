import { constants } from 'node:fs';
import { types } from 'node:util';
import { read } from '../../../../errors/src/internal.js';
import { type Around, wrap } from '../../../../platform/src/internal.js';
import { Step } from '../ledger/step.js';
import { nodeBinding } from '../watching/node-binding.js';
import { ledgerUnlessExporting } from '../watching/telemetry.js';
import type { Watcher } from '../watching/watcher.js';

const FILE_READ = { seen: 'the reading of a file' };
const READS = [
  'read',
  'readBuffers',
  'stat',
  'lstat',
  'fstat',
  'access',
  'readdir',
  'readlink',
  'realpath',
  'close',
];
const { O_WRONLY, O_RDWR, O_CREAT, O_TRUNC } = constants;
const CHANGES_FILE = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;

/** Explains the wait for a file that is read. Whatever changes a file stays a gap. */
export const fsWatcher: Watcher = {
  name: 'fs',
  start(watch) {
    const binding = nodeBinding('fs');
    const reading: Around<object> = (self, args, original) => {
      const result = original.apply(self, args);
      const ledger = ledgerUnlessExporting(watch.context);
      if (!ledger) return result;
      const request = args.at(-1);
      if (!types.isPromise(result) && !read(request, 'oncomplete')) return result;

      const step = new Step(ledger, FILE_READ, 'wait');
      const end = (): void => step.end();
      if (types.isPromise(result)) result.then(end, end);
      else
        wrap(
          request as object,
          'oncomplete',
          (req, results, complete) => (end(), complete.apply(req, results)),
        );
      return result;
    };
    watch.wrap(binding, READS, reading);
    watch.wrap(read(binding, 'FileHandle', 'prototype'), 'close', reading);
    watch.wrap(binding, ['open', 'openFileHandle'], (self, args, open) =>
      Number(args[1]) & CHANGES_FILE ? open.apply(self, args) : reading(self, args, open),
    );
  },
};
