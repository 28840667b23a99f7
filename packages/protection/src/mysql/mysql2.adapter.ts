import { declaring, isObject, read } from '../../../platform/src/internal.js';
import type { Watch } from '../../../watchers/src/internal.js';
import type { ClientAdapter } from '../adapter/client-adapter.js';
import { MysqlConnections } from './mysql-connections.js';
import { MysqlPools } from './mysql-pools.js';
import type { Command, Connection, Pool } from './mysql2-client.js';

const MYSQL2 = { package: 'mysql2', majors: [3, 3] } as const;

/** Protects mysql2's connections and pools, and so every ORM on them. */
export const mysql2Adapter: ClientAdapter = (protection) => {
  let connections: MysqlConnections;
  let pools: MysqlPools;
  return {
    name: 'mysql2',
    start(watch) {
      connections = new MysqlConnections(protection, watch.context);
      pools = new MysqlPools(protection, connections, watch);
    },
    files: [
      {
        ...MYSQL2,
        path: /^lib\/connection\.js$/,
        watch: (exports, watch) => protectConnections(exports, watch, connections),
      },
      { ...MYSQL2, path: /^lib\/pool\.js$/, watch: (exports, watch) => protectPools(exports, watch, pools) },
      {
        ...MYSQL2,
        path: /^lib\/pool_cluster\.js$/,
        watch: (exports, watch) =>
          watch.wrap(read(exports, 'prototype'), '_getConnection', (cluster, args, getConnection) => {
            const pool = read(args[0], 'pool');
            if (isObject(pool)) pools.noteClusterNode(pool as Pool);
            return getConnection.apply(cluster, args);
          }),
      },
    ],
  };
};

function protectConnections(exports: unknown, watch: Watch, connections: MysqlConnections): void {
  const prototype = declaring(read(exports, 'prototype'), 'addCommand');
  watch.wrap<Connection>(prototype, 'addCommand', (connection, args, add) => {
    connections.noteCommand(connection, args[0] as Command);
    return add.apply(connection, args);
  });
  watch.wrap<Connection>(prototype, 'destroy', (connection, args, destroy) => {
    connections.redials.get(connection)?.giveUp();
    return destroy.apply(connection, args);
  });
  watch.wrap<Connection>(prototype, 'close', (connection, args, close) => {
    connections.redials.get(connection)?.abandon();
    return close.apply(connection, args);
  });
}

/** On the subclass, so that these wrappers lie outside those that other tools put on its base. */
function protectPools(exports: unknown, watch: Watch, pools: MysqlPools): void {
  const prototype = read(exports, 'prototype');
  watch.wrap<Pool>(prototype, 'getConnection', (...call) => pools.getConnection(...call));
  for (const name of ['query', 'execute'] as const)
    watch.wrap<Pool>(prototype, name, (...call) => pools.query(name, ...call));
  watch.wrap<Pool>(prototype, 'releaseConnection', (...call) => pools.releaseConnection(...call));
  watch.wrap<Pool>(prototype, 'end', (...call) => pools.end(...call));
}
