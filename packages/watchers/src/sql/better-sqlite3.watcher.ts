import { isObject, read } from '../../../platform/src/internal.js';
import type { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';
import { SqliteDriver, STATEMENT_METHODS } from './sqlite-driver.js';

const BETTER_SQLITE3 = { package: 'better-sqlite3', majors: [9, 13] } as const;

/** The native addon is wrapped, which even a bundled app loads from a file of its own. */
export const betterSqlite3Watcher: Watcher = {
  name: 'better-sqlite3',
  files: [
    {
      ...BETTER_SQLITE3,
      path: /\/(better_sqlite3|better-sqlite3[^/]*\/prebuilds\/[^/]+)\.node$/,
      mayBeCopied: true,
      watch(exports, watch) {
        watchDatabases(read(exports, 'Database', 'prototype'), watch);
        watchStatements(read(exports, 'Statement', 'prototype'), watch);
      },
    },
    {
      // That half is loaded with the first database, which under Jest nothing announces.
      ...BETTER_SQLITE3,
      path: /^lib\/index\.js$/,
      watch: (exports, watch) =>
        watch.wrap(read(exports, 'prototype'), ['exec', 'prepare'], (database, args, method) => {
          watchDatabases(Object.getPrototypeOf(handleOf(database)), watch);
          const result = method.apply(database, args);
          if (result !== database) watchStatements(Object.getPrototypeOf(result), watch);
          return result;
        }),
    },
  ],
};

/** The native database behind the public one. */
function handleOf(database: object): object {
  const handles = Object.getOwnPropertySymbols(database).map((key) => read(database, key));
  return handles.find((each) => typeof read(each, 'exec') === 'function') ?? database;
}

function run(handle: object, text: unknown, watch: Watch, call: () => unknown): unknown {
  return watch.stateOf(SqliteDriver).run(handle, text, () => read(handle, 'inTransaction'), call);
}

function watchDatabases(prototype: unknown, watch: Watch): void {
  watch.wrap(prototype, 'exec', (handle, args, exec) =>
    run(handle, args[0], watch, () => exec.apply(handle, args)),
  );
}

function watchStatements(prototype: unknown, watch: Watch): void {
  watch.wrap(prototype, STATEMENT_METHODS, (statement, args, method) => {
    const database = read(statement, 'database');
    const handle = isObject(database) ? handleOf(database) : statement;
    return run(handle, read(statement, 'source'), watch, () => method.apply(statement, args));
  });
}
