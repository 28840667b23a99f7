import fs from 'node:fs';
import { hazardOf } from '../../../ledger/src/internal.js';
import type { Around } from '../../../platform/src/internal.js';
import { ledgerUnlessExporting } from '../base/telemetry.js';
import type { Watcher } from '../base/watcher.js';
import { watchBuiltInWaits } from './built-in-waits.js';
import { isLogging } from './log-files.js';
import { nodeBinding } from './node-binding.js';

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
const { O_WRONLY, O_RDWR, O_CREAT, O_TRUNC } = fs.constants;
const CHANGES_FILE = O_WRONLY | O_RDWR | O_CREAT | O_TRUNC;

/** Explains the wait for a file that is read, and takes a file that is opened to write, moved or deleted for a write. */
export const fsWatcher: Watcher = {
  name: 'fs',
  start(watch) {
    const binding = nodeBinding('fs');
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
    watch.wrap(binding, ['open', 'openFileHandle'], (self, args, open) =>
      Number(args[1]) & CHANGES_FILE ? openingToWrite(self, args, open) : open.apply(self, args),
    );
    watchBuiltInWaits(watch, {
      name: { seen: 'the reading of a file' },
      kind: 'wait',
      functions: /^(open|read(File|dir|link)?|[lf]?stat|access|realpath|close)$/,
      withCallbacks: [fs],
      withPromises: [fs.promises],
    });
  },
};
