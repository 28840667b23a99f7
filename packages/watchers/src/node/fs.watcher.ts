import { constants } from 'node:fs';
import { types } from 'node:util';
import { hazardOf, Step } from '../../../ledger/src/internal.js';
import { type Around, read, wrap } from '../../../platform/src/internal.js';
import { nodeBinding } from '../watching/node-binding.js';
import { ledgerUnlessExporting } from '../watching/telemetry.js';
import type { Watcher } from '../watching/watcher.js';
import { isLogging } from './log-files.js';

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
/** What changes a file without `open`, with the place of that file's path among the arguments. */
const CHANGES = {
  writeFileUtf8: 0,
  unlink: 0,
  rmSync: 0,
  rename: 1,
  copyFile: 1,
  link: 1,
  symlink: 1,
  cpSyncOverrideFile: 1,
  cpSyncCopyDir: 1,
};
const MAX_PATH_SHOWN = 100;
const { O_WRONLY, O_RDWR, O_CREAT, O_TRUNC } = constants;
const CHANGES_FILE = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;

/** Explains the wait for a file that is read, and takes a file that is opened to write, moved or deleted for a write. */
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
    const changing =
      (pathIndex: number): Around<object> =>
      (self, args, original) => {
        const ledger = ledgerUnlessExporting(watch.context);
        // A descriptor was opened earlier, as standard output and a logger's file are.
        const path = ledger && typeof args[pathIndex] !== 'number' ? String(args[pathIndex]) : undefined;
        if (path !== undefined && !isLogging(path))
          ledger?.note(
            hazardOf('write', { seen: 'a change to a file', target: path.slice(-MAX_PATH_SHOWN) }),
          );
        return original.apply(self, args);
      };
    const openingToWrite = changing(0);
    for (const [name, pathIndex] of Object.entries(CHANGES)) watch.wrap(binding, name, changing(pathIndex));
    watch.wrap(binding, READS, reading);
    watch.wrap(read(binding, 'FileHandle', 'prototype'), 'close', reading);
    watch.wrap(binding, ['open', 'openFileHandle'], (self, args, open) =>
      (Number(args[1]) & CHANGES_FILE ? openingToWrite : reading)(self, args, open),
    );
  },
};
