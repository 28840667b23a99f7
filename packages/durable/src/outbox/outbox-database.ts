import { currentScope, outsideCall, runInScope, type Scope } from '../../../core/src/internal.js';
import { ConfigurationError, InfrastructureException } from '../../../errors/src/index.js';
import { isReadOnlyRefusal } from '../../../errors/src/internal.js';
import { read, startTimer } from '../../../platform/src/internal.js';
import type { OutboxOptions } from '../options/jobs.options.js';
import { runInRootContext } from './root-context.js';

const SLOW_AFTER_MS = 2_000;
const SILENT_AFTER_MS = 30_000;
/** Ends each statement of ours, so that no statement of the app's is taken for one. */
const TAG = '/* breakwater outbox */';

/** The rows in what a client returned. pg gives them in a result, and mysql2 beside their fields. */
export const rowsOf = (result: unknown): unknown[] | undefined =>
  [read(result, 'rows'), read(result, 0), result].find((each) => Array.isArray(each));

const unavailable = (problem: string, cause?: unknown): Error =>
  new InfrastructureException('SERVICE_UNAVAILABLE', `its database ${problem}`, { cause, retryable: true });

const silence = (ms: number): Error => unavailable(`did not answer within ${ms / 1_000} s`);

/**
 * Runs the outbox's own statements through the app's `query`, outside the caller's transaction and with a time limit.
 * A pooled connection that is silent or read-only is closed, so that the app's pool opens another.
 */
export class OutboxDatabase {
  /** Called when a statement is late, while the wait for it goes on. */
  onSlow: (problem: Error) => void = () => undefined;
  private hasSeenSilence = false;
  /** Each closes a connection on which a statement of ours is waiting. */
  private readonly aborts = new Set<() => void>();

  constructor(
    private readonly options: OutboxOptions,
    private readonly entry: string,
  ) {}

  configurationError(problem: string): ConfigurationError {
    return new ConfigurationError(`${this.entry}: ${problem}`);
  }

  async rows<Row>(sql: string, values: string[] = []): Promise<Row[]> {
    const rows = rowsOf(await this.run(sql, values));
    if (rows) return rows as Row[];
    throw this.configurationError('outbox.query must give the rows of a SELECT, as a list of objects.');
  }

  run(sql: string, values: string[] = [], silentAfterMs = SILENT_AFTER_MS): Promise<unknown> {
    return runInRootContext(async () => {
      const stopWarning = startTimer(SLOW_AFTER_MS, () => this.onSlow(silence(SLOW_AFTER_MS)), false);
      let stopLimit: (() => void) | undefined;
      try {
        return await new Promise((resolve, reject) => {
          stopLimit = startTimer(SILENT_AFTER_MS, () => reject(silence(SILENT_AFTER_MS)), false);
          const marker = this.connectionGuard(silentAfterMs, reject);
          const query = async (): Promise<unknown> =>
            await this.options.query(`${this.withPlaceholders(sql)} ${TAG}`, values);
          outsideCall(() => runInScope({ ...currentScope()!, marker }, query)).then(resolve, reject);
        });
      } finally {
        stopWarning();
        stopLimit?.();
      }
    });
  }

  /** One silent connection is seldom alone in its pool. A ping waits for no lock, so it finds the others quickly. */
  async pingAfterSilence(): Promise<void> {
    if (!this.hasSeenSilence) return;
    await this.run('select 1', [], SLOW_AFTER_MS);
    this.hasSeenSilence = false;
  }

  /** Frees the connections that we still hold, since a pool does not close before it has them back. */
  abortStatements(): void {
    for (const abort of this.aborts) abort();
  }

  withPlaceholders(sql: string): string {
    let count = 0;
    return this.options.dialect === 'postgres' ? sql.replaceAll('?', () => `$${++count}`) : sql;
  }

  /** What the drivers' watchers tell about the connection of one statement. */
  private connectionGuard(silentAfterMs: number, fail: (error: Error) => void): Scope['marker'] {
    // Nothing would replace a connection that belongs to no pool.
    let isPooled = false;
    return {
      noteCheckOut: () => void (isPooled = true),
      noteConnecting: (abort) => this.abortAfter(SILENT_AFTER_MS, () => abort(silence(SILENT_AFTER_MS))),
      noteStatement: (text, connection) => {
        if (!text.includes(TAG)) return undefined;
        const stopTimer = this.abortAfter(silentAfterMs, () => {
          if (!isPooled) return;
          this.hasSeenSilence = true;
          fail(silence(silentAfterMs));
          connection.abort(silence(silentAfterMs));
        });
        return (error) => {
          stopTimer();
          if (!isReadOnlyRefusal(error)) return;
          fail(unavailable('is read-only', error));
          if (isPooled) connection.discard(error);
        };
      },
    };
  }

  /** Returns the function that cancels the abort. */
  private abortAfter(ms: number, abort: () => void): () => void {
    const abortOnce = (): void => (cancel(), abort());
    const stopTimer = startTimer(ms, abortOnce, false);
    const cancel = (): void => (this.aborts.delete(abortOnce), stopTimer());
    this.aborts.add(abortOnce);
    return cancel;
  }
}
