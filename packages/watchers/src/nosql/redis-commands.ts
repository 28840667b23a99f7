import { exists, hasFlag } from '@ioredis/commands';
import { classifyFully } from '../../../errors/src/internal.js';
import {
  type Ledger,
  type Remote,
  type RemoteCall,
  type Statement,
  Step,
} from '../../../ledger/src/internal.js';
import { readText } from '../../../platform/src/internal.js';
import { TextCache } from '../base/text-cache.js';

/** They change nothing but the connection. */
const HARMLESS = new Set(
  `ping echo info time select auth hello command readonly quit multi exec discard watch unwatch wait asking role
  subscribe psubscribe ssubscribe unsubscribe punsubscribe sunsubscribe`.split(/\s+/),
);
const HARMLESS_SUBCOMMANDS = new Map([
  ['client', /^(setname|setinfo|getname|id|info|list|tracking|maint_notifications)$/i],
  ['cluster', /^(slots|shards|nodes|info|keyslot)$/i],
  ['script', /^(load|exists)$/i],
  ['config', /^get$/i],
  ['sentinel', /^(get-master-addr-by-name|sentinels|slaves|replicas|master)$/i],
]);
const SCRIPTS = /^(eval|evalsha|fcall)$/;

/** What a command's name tells of it. */
export interface CommandTraits {
  /** In lower case. */
  readonly name: string;
  /** It only reads, and is answered at once. No command that opens a connection is a plain read. */
  readonly isPlainRead: boolean;
  readonly isBlocking: boolean;
  /** It only sets up or checks the connection. */
  readonly isHousekeeping: boolean;
  /** SET and DEL are writes: sent again after a new read, they may carry something else. */
  readonly statement: Statement;
  readonly harmlessSubcommands: RegExp | undefined;
}

export const commandTraits = new TextCache((command): CommandTraits => {
  const name = command.toLowerCase();
  const has = (flag: string): boolean => exists(name) && hasFlag(name, flag);
  return {
    name,
    isPlainRead: name === 'ping' || (has('readonly') && !has('blocking')),
    isBlocking: has('blocking'),
    isHousekeeping: HARMLESS.has(name) || name === 'client' || name === 'cluster',
    statement: {
      kind: HARMLESS.has(name) || has('readonly') ? 'read' : 'write',
      seen: exists(name) ? name.toUpperCase() : 'a command',
    },
    harmlessSubcommands: HARMLESS_SUBCOMMANDS.get(name),
  };
});

function statementOf({ statement, harmlessSubcommands }: CommandTraits, firstArgument: unknown): Statement {
  const isHarmless = typeof firstArgument === 'string' && harmlessSubcommands?.test(firstArgument);
  return isHarmless ? { ...statement, kind: 'read' } : statement;
}

/** One Redis command, in the ledger. */
export class RedisCommand extends Step {
  private readonly isScript: boolean;

  constructor(ledger: Ledger, traits: CommandTraits, firstArgument: unknown) {
    const { kind, seen } = statementOf(traits, firstArgument);
    const name = { seen: exists(traits.name) ? `a Redis ${seen}` : 'a Redis command' };
    super(ledger, name, kind === 'write' ? 'write' : 'read');
    this.isScript = SCRIPTS.test(traits.name);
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

/** A command as a call of its server, unless it is housekeeping. */
export function redisCall(remote: Remote, traits: CommandTraits, detail: unknown): RemoteCall | undefined {
  if (traits.isHousekeeping) return undefined;
  return { remote, statement: statementOf(traits, detail), detail, isBlocking: traits.isBlocking };
}
