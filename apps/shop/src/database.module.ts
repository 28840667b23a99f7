import { Injectable, Module, type OnApplicationShutdown } from '@nestjs/common';
import pg from 'pg';

/** The shop's PostgreSQL, if `DATABASE_URL` names one. */
@Injectable()
export class OptionalDatabase implements OnApplicationShutdown {
  readonly url = process.env.DATABASE_URL;
  readonly pool = this.url
    ? new pg.Pool({ connectionString: this.url, statement_timeout: 5_000 })
        // Unheard, a lost connection would end the process. The query that uses it fails too.
        .on('error', () => undefined)
        .on('connect', (client) => client.on('error', () => undefined))
    : undefined;

  async onApplicationShutdown(): Promise<void> {
    // Nest 11 runs this hook again if the app is closed twice.
    if (!this.pool?.ending) await this.pool?.end();
  }
}

@Module({ providers: [OptionalDatabase], exports: [OptionalDatabase] })
export class DatabaseModule {}
