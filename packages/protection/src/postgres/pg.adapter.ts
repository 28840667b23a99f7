import { read } from '../../../platform/src/internal.js';
import type { Watch } from '../../../watchers/src/internal.js';
import type { ClientAdapter } from '../adapter/client-adapter.js';
import { PgClients } from './pg-clients.js';
import type { Client, Pool } from './pg-internals.js';
import { PgPoolQueries } from './pg-pool-queries.js';
import { PgPools } from './pg-pools.js';

/** pg has no extension points for this, so its client and its pool are wrapped. */
export const pgAdapter: ClientAdapter = (protection) => {
  class Pg {
    readonly clients: PgClients;
    readonly pools: PgPools;
    readonly queries: PgPoolQueries;

    constructor(watch: Watch) {
      this.clients = new PgClients(protection, watch.context);
      this.pools = new PgPools(protection, this.clients);
      this.queries = new PgPoolQueries(this.pools, this.clients, watch);
    }
  }

  return {
    name: 'pg',
    files: [
      {
        package: 'pg',
        majors: [8, 8],
        path: /^lib\/client\.js$/,
        watch(exports, watch) {
          const [prototype, { clients }] = [read(exports, 'prototype'), watch.stateOf(Pg)];
          clients.prototypes.push(prototype as object);
          watch.wrap<Client>(prototype, 'query', (client, args, query) => clients.query(client, args, query));
          watch.wrap<Client>(prototype, 'connect', (client, args, connect) =>
            clients.connect(client, args, connect),
          );
        },
      },
      {
        package: 'pg-pool',
        majors: [3, 3],
        path: /^index\.js$/,
        watch(exports, watch) {
          const [prototype, { pools, queries }] = [read(exports, 'prototype'), watch.stateOf(Pg)];
          watch.wrap<Pool>(prototype, 'query', (pool, args, query) => queries.run(pool, args, query));
          watch.wrap<Pool>(prototype, 'connect', (pool, args, connect) => pools.connect(pool, args, connect));
          watch.wrap<Pool>(prototype, 'newClient', (pool, args, open) => pools.newClient(pool, args, open));
          watch.wrap<Pool>(prototype, 'end', (pool, args, end) => pools.end(pool, args, end));
        },
      },
    ],
  };
};
