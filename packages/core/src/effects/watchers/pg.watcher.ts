import type { EventEmitter } from 'node:events';
import { read } from '../../errors/verdict/thrown-value.js';
import type { Finish } from '../sql/sql-connection.js';
import { prototypesOf } from './drivers.js';
import { type Callback, orFinish, SqlDriver } from './sql-driver.js';
import { type Method, type Watcher, wrap } from './watcher.js';

interface QueryConfig {
  readonly text?: unknown;
  readonly cursor?: { readonly text?: unknown };
  readonly callback?: unknown;
  readonly submit?: unknown;
}

/** A query object, such as a cursor, which the client feeds through these methods. */
interface Submittable {
  handleError(error: unknown, connection: unknown): void;
  handleReadyForQuery(connection: unknown): void;
}

/** `pg` has no diagnostics channel, so its client and pool are wrapped, as tracing tools do. */
export const pgWatcher: Watcher = {
  name: 'pg',
  start(context) {
    const [client, pool] = prototypesOf('pg', 'Client', 'Pool');
    if (!client || !pool) return [];
    const driver = new SqlDriver('postgres', context, (handle, listener) => handle.once('end', listener));
    return [
      wrap<object>(pool, 'connect', (self, args, connect) => driver.checkOut(self, args, connect)),
      wrap<EventEmitter>(client, 'query', (self, args, query) => watchQuery(driver, self, args, query)),
    ];
  },
};

function watchQuery(
  driver: SqlDriver,
  client: EventEmitter,
  args: unknown[],
  query: Method<EventEmitter>,
): unknown {
  const config = args[0] as string | QueryConfig | undefined;
  if (config == null) return query.apply(client, args);
  const text = typeof config === 'string' ? config : (config.text ?? config.cursor?.text);
  const { refusal, finish } = driver.send(client, text);
  if (typeof config !== 'string' && typeof config.submit === 'function') {
    const submittable = config as Submittable;
    if (refusal) process.nextTick(() => submittable.handleError(refusal, read(client, 'connection')));
    else if (finish) watchSubmittable(submittable, finish);
    return refusal ? config : query.apply(client, args);
  }

  const callback = (
    typeof args[1] === 'function' ? args[1] : (args[2] ?? (config as QueryConfig).callback)
  ) as Callback | undefined;
  if (typeof callback === 'function') {
    if (refusal) return process.nextTick(callback, refusal);
    const values = typeof args[1] === 'function' ? undefined : args[1];
    const observed = driver.observe(callback, finish);
    // In this place, pg does not leave the callback on an options object that the app may use again.
    return orFinish(finish, () =>
      values === undefined
        ? query.call(client, config, observed)
        : query.call(client, config, values, observed),
    );
  }

  if (refusal) return Promise.reject(refusal);
  const result = orFinish(finish, () => query.apply(client, args)) as Promise<unknown>;
  if (!finish) return result;
  return result.then(
    (rows) => {
      finish(undefined);
      return rows;
    },
    (error: unknown) => {
      finish(error);
      throw error;
    },
  );
}

function watchSubmittable(submittable: Submittable, finish: Finish): void {
  let isFinished = false;
  for (const name of ['handleError', 'handleReadyForQuery'] as const) {
    const original = submittable[name].bind(submittable) as (...args: unknown[]) => void;
    submittable[name] = (...args: unknown[]) => {
      if (!isFinished) finish(name === 'handleError' ? args[0] : undefined);
      isFinished = true;
      original(...args);
    };
  }
}
