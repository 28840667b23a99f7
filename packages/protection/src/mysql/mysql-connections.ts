import type { AsyncContext } from '../../../ledger/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import type { Protection } from '../adapter/client-adapter.js';
import { SqlPools } from '../sql/sql-pools.js';
import { TraitsReader } from '../sql/statement-traits.js';
import { MysqlConnection } from './mysql-connection.js';
import { MysqlServers } from './mysql-servers.js';
import type { Command, Connection } from './mysql2-client.js';
import { Redial } from './redial.js';

/** Meets each mysql2 connection at its first command, and holds its dial. */
export class MysqlConnections {
  readonly traits = new TraitsReader('mysql');
  readonly servers = new MysqlServers();
  readonly redials = new WeakMap<Connection, Redial>();
  private readonly pools: SqlPools;

  constructor(
    private readonly protection: Protection,
    private readonly context: AsyncContext,
  ) {
    this.pools = SqlPools.of(protection);
  }

  /** `undefined` for a connection that is left alone. */
  of(connection: Connection, isOpening = false): MysqlConnection | undefined {
    const known = this.pools.connections.get(connection) ?? this.follow(connection, isOpening);
    return known.target && (known as MysqlConnection);
  }

  /** Called before the connection queues the command. */
  noteCommand(connection: Connection, command: Command): void {
    const type = command.constructor.name;
    const followed = this.of(connection, type === 'ClientHandshake');
    if (!followed) return;
    if (type === 'Query' || type === 'Execute')
      followed.followStatement(command, this.traits.read(command.statement?.query ?? command.sql));
    else if (type === 'Prepare') followed.followOther(command, this.traits.read(command.query).isRead);
    else if (type === 'Ping') followed.followOther(command, true);
    else if (type === 'ChangeUser') followed.session.hasState = true;
    else if (type === 'ClientHandshake') this.holdDial(connection, followed);
  }

  private follow(connection: Connection, isOpening: boolean): MysqlConnection | { target: undefined } {
    const target = this.servers.targetOf(connection.config);
    const followed = target
      ? new MysqlConnection(this.protection, connection, target, isOpening)
      : { target };
    this.pools.connections.set(connection, followed);
    if (!(followed instanceof MysqlConnection)) return followed;
    this.servers.noteConnection(connection);
    const owner = connection.release && read(connection.config, 'pool');
    if (owner) followed.pool = this.pools.poolOf(owner as object);
    return followed;
  }

  /** The constructor has just begun to dial. */
  private holdDial(connection: Connection, followed: MysqlConnection): void {
    const { target } = followed;
    const holder = followed.pool?.waiters ?? this.pools.holderOfDial(target);
    const pool = (followed.pool ??= this.pools.dialing);
    if (holder) this.redials.set(connection, new Redial(connection, holder, this.context));
    connection.once('connect', () => {
      this.protection.noteAnswer(target);
      pool?.waiters.noteConnected();
    });
  }
}
