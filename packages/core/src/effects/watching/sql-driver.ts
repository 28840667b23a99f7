import { classifyFully, isObject, readInteger } from '../../../../errors/src/internal.js';
import { type Method, processWide } from '../../../../platform/src/internal.js';
import { SqlReader } from '../sql/read-sql.js';
import type { Dialect } from '../sql/tokenize.js';
import { type Damage, type Finish, Session } from '../transactions/session.js';
import { orOutcome, type Outcome, whenSettled } from './outcome.js';
import type { Watch } from './watch.js';

export const CONNECTION_WAIT = { seen: 'a wait for a connection' };
export const CONNECTING = { seen: 'the opening of a connection' };
export const CLOSING = { seen: 'the closing of a connection' };

const LOCK_WAIT_TIMEOUT = 1205;
const DEADLOCK = 1213;

function damageInMysql(error: unknown): Damage {
  const number = readInteger(error, 'errno');
  if (number === DEADLOCK) return 'undone';
  const { category, delivery } = classifyFully(error);
  // A lock wait that timed out ends the transaction only under one server setting, which is not known here.
  const mayHaveEnded =
    number === LOCK_WAIT_TIMEOUT || category === 'transaction-conflict' || delivery === 'unknown';
  return mayHaveEnded ? 'broken' : 'none';
}

export const DAMAGE: Readonly<Record<Dialect, (error: unknown) => Damage>> = {
  postgres: () => 'broken',
  mysql: damageInMysql,
  sqlite: (error) => (classifyFully(error).kind === 'business' ? 'none' : 'broken'),
};

/** What the watchers of SQL drivers share: a session for each connection, and the wait for one. */
export class SqlDriver {
  private readonly reader: SqlReader;
  /** A connection may outlive the app that first saw it. */
  private readonly sessions = processWide('sessions', () => new WeakMap<object, Session>());

  constructor(
    private readonly watch: Watch,
    private readonly dialect: Dialect,
    /** Is called once for each connection. */
    private readonly follow?: (connection: object, session: Session) => void,
  ) {
    this.reader = new SqlReader(dialect);
  }

  sessionOf(connection: object): Session {
    let session = this.sessions.get(connection);
    if (!session) {
      this.sessions.set(connection, (session = new Session(DAMAGE[this.dialect])));
      this.follow?.(connection, session);
    }
    return session;
  }

  send(connection: object, text: unknown): Finish | undefined {
    return this.sessionOf(connection).send(this.reader.read(text), this.watch.context.sender());
  }

  /** Follows a pool's wait for a connection, and gives that to the caller in the caller's own context. */
  checkOut(pool: object, args: unknown[], original: Method<object>): unknown {
    const { context } = this.watch;
    const wait = this.watch.step(CONNECTION_WAIT, 'wait');
    const sender = this.dialect === 'mysql' && context.sender();
    const outcome: Outcome = (error, connection) => {
      wait?.finish(error);
      if (sender && isObject(connection)) this.sessions.get(connection)?.checkOut(sender);
    };
    const [callback] = args;
    if (typeof callback === 'function')
      return orOutcome(outcome, () => original.call(pool, context.bind(callback as Outcome, outcome)));
    const result = orOutcome(outcome, () => original.apply(pool, args));
    return wait ? whenSettled(result, outcome) : result;
  }
}
