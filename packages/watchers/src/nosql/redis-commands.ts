import { exists, hasFlag } from '@ioredis/commands';
import { classifyFully } from '../../../errors/src/internal.js';
import { type Ledger, type Remote, type RemoteCall, Step } from '../../../ledger/src/internal.js';
import { readText } from '../../../platform/src/internal.js';

/** They change nothing but the connection. */
const HARMLESS = new Set(
  `ping echo info time select auth hello command readonly quit multi exec discard watch unwatch wait asking role
  subscribe psubscribe ssubscribe unsubscribe punsubscribe sunsubscribe`.split(/\s+/),
);
const HARMLESS_SUBCOMMANDS =
  /^(client (setname|setinfo|getname|id|info|list|tracking|maint_notifications)|cluster (slots|shards|nodes|info|keyslot)|script (load|exists)|config get|sentinel (get-master-addr-by-name|sentinels|slaves|replicas|master))$/;
const BLOCKING = /^(b[lr]pop|brpoplpush|blm(ove|pop)|bz(popm(in|ax)|mpop)|xread(group)?|waitaof)$/;
const SCRIPTS = /^(eval|evalsha|fcall)$/;

/** SET and DEL are writes: sent again after a new read, they may carry something else. */
function isWrite(name: string, firstArgument: unknown): boolean {
  if (HARMLESS.has(name) || (exists(name) && hasFlag(name, 'readonly'))) return false;
  return (
    typeof firstArgument !== 'string' ||
    !HARMLESS_SUBCOMMANDS.test(`${name} ${firstArgument.slice(0, 30).toLowerCase()}`)
  );
}

/** Whether a command, named in lower case, only reads and is answered at once. None that opens a connection is. */
export function isPlainRead(name: string): boolean {
  return name === 'ping' || (exists(name) && hasFlag(name, 'readonly') && !hasFlag(name, 'blocking'));
}

/** One Redis command, in the ledger. */
export class RedisCommand extends Step {
  private readonly isScript: boolean;

  constructor(ledger: Ledger, command: string, firstArgument: unknown) {
    const name = command.toLowerCase();
    const seen = exists(name) ? `a Redis ${name.toUpperCase()}` : 'a Redis command';
    super(ledger, { seen }, isWrite(name, firstArgument) ? 'write' : 'read');
    this.isScript = SCRIPTS.test(name);
  }

  onResponse(error: unknown): void {
    // A script's own error may come after its first writes, which stand.
    const mayBePartial =
      this.isScript &&
      !!error &&
      classifyFully(error).kind !== 'system' &&
      !readText(error, 'message')?.startsWith('NOSCRIPT');
    this.finish(error, mayBePartial || undefined);
  }
}

/** A command as a call of its server, unless it only sets up or checks the connection. */
export function redisCall(remote: Remote, command: string, firstArgument: unknown): RemoteCall | undefined {
  const name = command.toLowerCase();
  if (HARMLESS.has(name) || name === 'client' || name === 'cluster') return undefined;
  const seen = exists(name) ? name.toUpperCase() : 'a command';
  return {
    remote,
    statement: { kind: isWrite(name, firstArgument) ? 'write' : 'read', seen },
    detail: firstArgument,
    isBlocking: BLOCKING.test(name),
  };
}
