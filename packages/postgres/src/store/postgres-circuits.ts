import type { CircuitNotice } from '../../../core/src/index.js';
import { now } from '../../../platform/src/internal.js';
import type { Database } from '../connection/database.js';
import { fromStoredText, toStoredText } from '../connection/stored-text.js';
import { Batcher } from './batcher.js';
import { digestOf } from '../connection/digest.js';

/** Each breaker asks four times a second. This makes it one query a second for all of them. */
const REUSE_FOR_MS = 875;

const READ = `select breaker, key, change, notice_id as id, open_until - breakwater.clock_ms() as "remainingMs"
  from breakwater.read_circuits($1, $2)`;

type Row = CircuitNotice & { readonly breaker: string };

/** The notices of the shared circuits. */
export class PostgresCircuits {
  /** The breakers that this process has asked about. */
  private readonly breakers = new Set<string>();
  private latest: { readonly rows: Promise<Row[]>; readonly askedAt: number } | undefined;
  private readonly announcements = new Batcher<Row & { digest: string }, never>((notices) =>
    this.database.query('select from breakwater.announce($1, $2)', [this.prefix, JSON.stringify(notices)]),
  );

  constructor(
    private readonly database: Database,
    private readonly prefix: string,
  ) {}

  async announce(breaker: string, notice: CircuitNotice): Promise<void> {
    const key = toStoredText(notice.key);
    try {
      await this.announcements.add({ ...notice, breaker: toStoredText(breaker), key, digest: digestOf(key) });
    } finally {
      // An earlier reading would make this process undo what it has just decided.
      this.latest = undefined;
    }
  }

  async notices(name: string): Promise<CircuitNotice[]> {
    const breaker = toStoredText(name);
    if (!this.latest || now() - this.latest.askedAt >= REUSE_FOR_MS || !this.breakers.has(breaker)) {
      this.breakers.add(breaker);
      this.latest = { rows: this.read(), askedAt: now() };
    }
    const { rows, askedAt } = this.latest;
    const ageMs = now() - askedAt;
    return (await rows)
      .filter((row) => row.breaker === breaker)
      .map(({ key, change, id, remainingMs }) => ({
        key: fromStoredText(key),
        change,
        id,
        remainingMs: Math.max(0, Math.floor(remainingMs - ageMs)),
      }));
  }

  private async read(): Promise<Row[]> {
    try {
      return await this.database.query<Row>(READ, [this.prefix, [...this.breakers]], { isRepeatable: true });
    } catch (error) {
      this.latest = undefined;
      throw error;
    }
  }
}
