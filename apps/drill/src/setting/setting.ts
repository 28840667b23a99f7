import { launchPgbouncer } from '../../../../libs/servers/src/pgbouncer-server.js';
import { type Postgres, startPostgres } from '../../../../libs/servers/src/postgres-server.js';
import { RedisServer } from '../../../../libs/servers/src/redis-server.js';
import type { RunningServer } from '../../../../libs/servers/src/server-process.js';
import { report } from '../twice/crew.js';
import { Outages } from './outages.js';

const STORES = ['redis', 'postgres', 'pgbouncer'];
/** By default, PgBouncer refuses its clients for 15 s after it has found the server down. */
const PGBOUNCER = { server_login_retry: 1 };

/** For `parseArgs`. The default freeze outlasts the drills' leases, and a caller's wait for the store. */
export const SETTING_OPTIONS = {
  store: { type: 'string', default: 'redis' },
  'freeze-seconds': { type: 'string', default: '4' },
} as const;

type Choice = Readonly<Record<keyof typeof SETTING_OPTIONS, string>>;

/** The servers of a drill: the app's database, and the store, which is either Redis or that same database. */
export class Setting {
  private constructor(
    private readonly store: string,
    readonly postgres: Postgres,
    private readonly pgbouncer: RunningServer | undefined,
    readonly redis: RedisServer | undefined,
    /** Only where the store is PostgreSQL. */
    readonly outages: Outages | undefined,
  ) {}

  static async start({ store, 'freeze-seconds': freezeSeconds }: Choice): Promise<Setting> {
    if (!STORES.includes(store)) throw new Error(`--store is "${store}"; use one of ${STORES.join(', ')}.`);
    const freezeMs = Number(freezeSeconds) * 1_000;
    if (!(freezeMs > 0)) throw new Error(`--freeze-seconds is "${freezeSeconds}"; use a number above 0.`);

    if (store === 'redis')
      return new Setting(store, await startPostgres(), undefined, await RedisServer.start(), undefined);
    const postgres = await startPostgres('fsync=on');
    const pgbouncer = store === 'pgbouncer' ? await launchPgbouncer(postgres.port, PGBOUNCER) : undefined;
    return new Setting(store, postgres, pgbouncer, undefined, new Outages(postgres, freezeMs));
  }

  get databaseUrl(): string {
    return `postgres://test@127.0.0.1:${(this.pgbouncer ?? this.postgres).port}/postgres`;
  }

  get storeUrl(): string {
    return this.redis?.url ?? this.databaseUrl;
  }

  /** Counts the rows of `from`, and waits out an outage to do so. */
  async count(from: string): Promise<number> {
    const query = () => this.postgres.pool.query<{ count: string }>(`select count(*) from ${from}`);
    const { rows } = await query().catch(async () => {
      await this.outages?.ended();
      return query();
    });
    return Number(rows[0]!.count);
  }

  /** Prints the figures. The drill fails if any of `faults` is not 0, or if it never met its outages. */
  report(figures: object, faults: Readonly<Record<string, number>>): void {
    const { store, outages } = this;
    const isWell = Object.values(faults).every((count) => count === 0) && (outages?.haveAllHappened ?? true);
    report({ store, ...outages?.counts, ...figures, ...faults }, isWell);
  }

  async stop(): Promise<void> {
    await this.outages?.ended();
    await Promise.all([this.pgbouncer?.stop(), this.redis?.stop(), this.postgres.stop()]);
  }
}
