import { errorMonitor, EventEmitter } from 'node:events';
import { callMethod, read } from '../../errors/verdict/thrown-value.js';
import type { Finish } from '../sql/sql-connection.js';
import { prototypesOf } from './drivers.js';
import { type Callback, orFinish, SqlDriver } from './sql-driver.js';
import { type Method, type Watcher, wrap } from './watcher.js';

/** One of mysql2's commands. It answers through `onResult` if it has one, and else through events. */
interface Command extends EventEmitter {
  onResult?: Callback;
  readonly sql?: string;
  readonly statement?: { readonly query?: string };
}

/** mysql2's channel does not say which connection a statement is on, so the connection is wrapped. */
export const mysql2Watcher: Watcher = {
  name: 'mysql2',
  start(context) {
    const [connection, pool] = prototypesOf('mysql2', 'Connection', 'Pool');
    if (!connection || !pool) return [];
    const driver = new SqlDriver('mysql', context, (handle, listener) =>
      callMethod(read(handle, 'stream'), 'once', 'close', listener),
    );
    let depth = 0;
    const watch = (self: EventEmitter, args: unknown[], send: Method<EventEmitter>): unknown => {
      depth += 1;
      try {
        return watchStatement(driver, self, args, send);
      } finally {
        depth -= 1;
      }
    };
    return [
      wrap<object>(pool, 'getConnection', (self, args, getConnection) =>
        driver.checkOut(self, args, getConnection),
      ),
      wrap(connection, 'query', watch),
      wrap(connection, 'execute', watch),
      // A statement that the app prepared itself goes straight to the queue.
      wrap<EventEmitter>(connection, 'addCommand', (self, args, add) =>
        depth > 0 || read(args[0], 'statement', 'query') === undefined
          ? add.apply(self, args)
          : watch(self, args, add),
      ),
    ];
  },
};

function watchStatement(
  driver: SqlDriver,
  connection: EventEmitter,
  args: unknown[],
  send: Method<EventEmitter>,
): unknown {
  const [first] = args;
  const given = typeof read(first, 'emit') === 'function' ? (first as Command) : undefined;
  const text = typeof first === 'string' ? first : (given?.statement?.query ?? read(first, 'sql'));
  const { refusal, finish } = driver.send(connection, text);
  const at = args.findLastIndex((each) => typeof each === 'function');
  const callback = given ? given.onResult : (args[at] as Callback | undefined);
  if (refusal) return refuse(given ?? new EventEmitter(), callback, refusal);

  if (callback && given) given.onResult = driver.observe(callback, finish);
  else if (callback) args[at] = driver.observe(callback, finish);
  const command = orFinish(finish, () => send.apply(connection, args)) as Command | undefined;
  if (!callback && finish && command) watchEvents(command, connection, finish);
  return command;
}

function refuse(command: EventEmitter, callback: Callback | undefined, refusal: Error): EventEmitter {
  process.nextTick(() => {
    if (callback) callback(refusal);
    else command.emit('error', refusal);
    command.emit('end');
  });
  return command;
}

function watchEvents(command: Command, connection: EventEmitter, finish: Finish): void {
  let failure: unknown;
  const stream = read(connection, 'stream');
  const end = (): void => {
    command.off('end', end);
    callMethod(stream, 'off', 'close', lose);
    finish(failure);
  };
  const lose = (): void => {
    failure ??= new Error('The connection closed');
    end();
  };
  command.once(errorMonitor, (error: unknown) => (failure = error)).on('end', end);
  callMethod(stream, 'once', 'close', lose);
}
