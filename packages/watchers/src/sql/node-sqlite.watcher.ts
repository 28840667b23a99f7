import { callMethod, nodeProcess, read } from '../../../platform/src/internal.js';
import type { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';
import { SqliteDriver, STATEMENT_METHODS } from './sqlite-driver.js';

/** Node 22.5 and later. The module warns when it is loaded, so it is watched only once the app has loaded it. */
export const nodeSqliteWatcher: Watcher = {
  name: 'node:sqlite',
  onBuiltInLoaded(watch) {
    const isLoaded = callMethod(read(nodeProcess, 'moduleLoadList'), 'includes', 'NativeModule sqlite');
    if (isLoaded && !watch.isActive)
      watchModule(callMethod(nodeProcess, 'getBuiltinModule', 'node:sqlite'), watch);
  },
};

function watchModule(exports: unknown, watch: Watch): void {
  const sqlite = watch.stateOf(SqliteDriver);
  const run = (database: object, text: unknown, call: () => unknown): unknown =>
    sqlite.run(database, text, () => read(database, 'isTransaction'), call);
  /** A statement that was prepared before we began has none, and is taken to run by itself. */
  const databases = new WeakMap<object, object>();

  const database = read(exports, 'DatabaseSync', 'prototype');
  watch.wrap(database, 'exec', (self, args, exec) => run(self, args[0], () => exec.apply(self, args)));
  watch.wrap(database, 'applyChangeset', (self, args, apply) =>
    run(self, undefined, () => apply.apply(self, args)),
  );
  watch.wrap(database, 'prepare', (self, args, prepare) => {
    const statement = prepare.apply(self, args) as object;
    databases.set(statement, self);
    return statement;
  });
  watch.wrap(read(exports, 'StatementSync', 'prototype'), STATEMENT_METHODS, (statement, args, method) =>
    run(databases.get(statement) ?? statement, read(statement, 'sourceSQL'), () =>
      method.apply(statement, args),
    ),
  );

  // The class of a tag store is not exported, so one is made on a database in memory.
  const Database = read(exports, 'DatabaseSync') as new (path: string) => object;
  const inMemory = new Database(':memory:');
  const store = callMethod(inMemory, 'createTagStore');
  callMethod(inMemory, 'close');
  watch.wrap(store && Object.getPrototypeOf(store), STATEMENT_METHODS, (self, args, method) =>
    run((read(self, 'db') as object | undefined) ?? self, callMethod(args[0], 'join', '?'), () =>
      method.apply(self, args),
    ),
  );
}
