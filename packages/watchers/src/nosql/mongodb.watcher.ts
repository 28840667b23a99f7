import type { Readable } from 'node:stream';
import { classifyFully } from '../../../errors/src/internal.js';
import {
  BEGIN,
  COMMIT,
  type EndCall,
  ROLLBACK,
  Session,
  type Statement,
  toHostAndPort,
} from '../../../ledger/src/internal.js';
import {
  callMethod,
  isObject,
  namesOf,
  processWide,
  read,
  readText,
  wrap,
} from '../../../platform/src/internal.js';
import { CLOSING, CONNECTING } from '../base/connection-steps.js';
import { type Outcome, whenSettled } from '../base/outcome.js';
import { cursorSender, RowWaits } from '../base/row-waits.js';
import type { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';

const MONGODB = { package: 'mongodb', majors: [6, 7] } as const;
const QUERY: Statement = { kind: 'read', seen: 'a MongoDB query' };
const READS = new Set<unknown>(
  `find getMore killCursors aggregate count distinct listCollections listIndexes listDatabases dbStats explain
  ping hello buildInfo endSessions`.split(/\s+/),
);
/** Any other operation may stop halfway through its documents. */
const ONE_DOCUMENT = /^((Insert|Update|Replace|Delete)One|FindOneAnd\w+|FindAndModify)Operation$/;

/** Every operation of the driver passes one function, and so does every one of Mongoose. */
export const mongodbWatcher: Watcher = {
  name: 'mongodb',
  files: [
    { ...MONGODB, path: /^lib\/operations\/execute_operation\.js$/, watch: watchOperations },
    { ...MONGODB, path: /^lib\/sessions\.js$/, watch: watchTransactions },
    { ...MONGODB, path: /^lib\/cursor\/abstract_cursor\.js$/, watch: watchStreams },
    {
      ...MONGODB,
      path: /^lib\/mongo_client\.js$/,
      watch(exports, watch) {
        watch.wrapAsStep(read(exports, 'MongoClient', 'prototype'), 'connect', CONNECTING, 'connecting');
        watch.wrapAsStep(read(exports, 'MongoClient', 'prototype'), 'close', CLOSING, 'closing');
      },
    },
    { package: 'mongoose', majors: [8, 9], path: /^lib\/connection\.js$/, watch: watchBuffering },
  ],
};

const sessions = processWide('mongodb-sessions', () => new WeakMap<object, Session>());

/** The server aborts a transaction at any error of its own. */
const newSession = (): Session =>
  new Session((error) => (classifyFully(error).delivery === 'not-sent' ? 'none' : 'broken'));

/** An error that proves nothing, for the ledger, in place of one that seems to. */
const outcomeUnknown = (): Error => new Error('An earlier try may have been sent');

function statementOf(operation: unknown, isInTransaction: boolean): Statement {
  const [firstKey] = Object.keys(read(operation, 'command') ?? {});
  const name = firstKey ?? readText(operation, 'commandName');
  // A raw aggregate may end in `$out`, and only the driver's own operation has looked.
  if (READS.has(name) && !read(operation, 'hasWriteStage') && firstKey !== 'aggregate') return QUERY;
  const isWhole = isInTransaction || ONE_DOCUMENT.test(readText(operation, 'constructor', 'name') ?? '');
  return {
    kind: isWhole ? 'write' : 'may-commit',
    seen: 'a MongoDB write',
    target: readText(operation, 'ns', 'collection'),
  };
}

function watchOperations(exports: unknown, watch: Watch): void {
  watch.wrap(exports, 'executeOperation', (self, args, execute) => {
    const [, operation] = args;
    const own = read(operation, 'session');
    const session = isObject(own) && callMethod(own, 'inTransaction') ? sessions.get(own) : undefined;
    const statement = statementOf(operation, session?.isInTransaction === true);
    const sender = watch.context.sender();
    const isAhead = watch.stateOf(Streams).isReadingAhead;
    const finish = (session ?? newSession()).send([statement], isAhead ? cursorSender(sender) : sender);
    const end = recordCall(args[0], operation, statement, watch);
    if (!finish && !end) return execute.apply(self, args);
    return watch.run(self, args, execute, (error) => {
      end?.(error);
      finish?.(error && mayFollowLostAnswer(operation, error) ? outcomeUnknown() : error);
    });
  });
}

class Streams {
  isReadingAhead = false;
}

/** A cursor fetches only when it is asked for a document, but its stream fetches while the method does other work. */
function watchStreams(exports: unknown, watch: Watch): void {
  const streams = watch.stateOf(Streams);
  watch.wrap(read(exports, 'AbstractCursor', 'prototype'), 'stream', (cursor, args, toStream) => {
    const stream = toStream.apply(cursor, args) as Readable;
    const rows = RowWaits.ofMethod(watch.context);
    if (!rows) return stream;
    rows.followStream(stream);
    wrap(cursor, 'getMore', (self, given, getMore) => {
      streams.isReadingAhead = true;
      try {
        return getMore.apply(self, given);
      } finally {
        streams.isReadingAhead = false;
      }
    });
    return stream;
  });
}

/** A replica set goes by the first host that the client was given. */
function recordCall(
  client: unknown,
  operation: unknown,
  statement: Statement,
  watch: Watch,
): EndCall | undefined {
  const [options, session] = [read(client, 'options'), read(operation, 'session')];
  const address = toHostAndPort(read(options, 'hosts', 0, 'host'), read(options, 'hosts', 0, 'port'));
  const hasOwnTimeout =
    Number(read(options, 'timeoutMS')) > 0 || Number(read(options, 'socketTimeoutMS')) > 0;
  const ending = read(operation, 'command', 'commitTransaction')
    ? COMMIT
    : read(operation, 'command', 'abortTransaction')
      ? ROLLBACK
      : undefined;
  return watch.recordCall({
    remote: { kind: 'mongodb', address, hasOwnTimeout },
    statement: ending ?? statement,
    detail: readText(operation, 'commandName'),
    transaction: isObject(session) && (ending || callMethod(session, 'inTransaction')) ? session : undefined,
  });
}

/**
 * The driver sends a write again when its answer is lost, and throws the second try's error: no primary, no connection
 * or no login. A fault of the data proves more, since the server answers a repeat of a finished write with its result.
 */
function mayFollowLostAnswer(operation: unknown, error: unknown): boolean {
  if (read(operation, 'options', 'willRetryWrite') !== true) return false;
  // Version 6 does not count its tries, and version 7 counts one only once it has found a server for it.
  const wasTriedOnce =
    read(operation, 'attemptsMade') === 1 && !namesOf(error).includes('MongoServerSelectionError');
  return !wasTriedOnce && classifyFully(error).kind === 'system';
}

/** The driver sends a commit again too, so only the server's report of an aborted transaction counts. */
function mayHaveCommitted(error: unknown): boolean {
  return (
    !namesOf(error).includes('MongoServerError') || classifyFully(error).category !== 'transaction-conflict'
  );
}

function watchTransactions(exports: unknown, watch: Watch): void {
  const prototype = read(exports, 'ClientSession', 'prototype');
  watch.wrap(prototype, 'startTransaction', (own, args, start) => {
    const result = start.apply(own, args);
    const session = newSession();
    sessions.set(own, session);
    session.send([BEGIN], watch.context.sender())?.(undefined);
    return result;
  });
  for (const [method, statement] of [
    ['commitTransaction', COMMIT],
    ['abortTransaction', ROLLBACK],
  ] as const)
    watch.wrap(prototype, method, (own, args, end) => {
      const session = sessions.get(own);
      // A commit that is tried again, or of a transaction that we did not see begin, may be the one that lands.
      const isUnknown = statement === COMMIT && !session?.isInTransaction;
      const sent: Statement = isUnknown ? { ...COMMIT, kind: 'write' } : statement;
      const finish = (session ?? newSession()).send([sent], watch.context.sender());
      return watch.run(own, args, end, (error) =>
        finish?.(error && statement === COMMIT && mayHaveCommitted(error) ? outcomeUnknown() : error),
      );
    });
}

/** Mongoose holds an operation back until it is connected. */
function watchBuffering(exports: unknown, watch: Watch): void {
  watch.wrap(read(exports, 'prototype'), '_waitForConnect', (connection, args, wait) => {
    // Hidden, since it races a timer that it then clears, which would stay in flight as a branch.
    const result = watch.context.hide(() => wait.apply(connection, args));
    const step = watch.step(CONNECTING, 'connecting');
    const outcome: Outcome = (error) => step?.finish(error);
    return step ? whenSettled(result, outcome) : result;
  });
}
