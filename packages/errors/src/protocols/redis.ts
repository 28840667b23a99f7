import { firstFound, namesOf, readText } from '../../../platform/src/internal.js';
import { table } from '../verdict/table.js';
import type { FullVerdict } from '../verdict/verdict.js';
import {
  BAD_COMMAND,
  BROKEN,
  BUG,
  CONFLICTED,
  CONNECT_TIMEOUT,
  INTERRUPTED,
  LOCKED_OUT,
  MISUSE,
  TIMED_OUT,
  REJECTED_FOR_NOW,
  UNREACHABLE,
  VIOLATION,
} from '../verdict/verdicts.js';

/** The first word of an error reply. */
// prettier-ignore
const byReply = table<string>(
  [REJECTED_FOR_NOW, ['LOADING', 'BUSY', 'READONLY', 'MASTERDOWN', 'CLUSTERDOWN', 'TRYAGAIN', 'NOREPLICAS', 'MOVED',
    'ASK', 'UNBLOCKED']],
  [LOCKED_OUT, ['OOM', 'MISCONF', 'NOAUTH', 'WRONGPASS', 'NOPERM', 'DENIED']],
  [VIOLATION, ['BUSYKEY', 'BUSYGROUP']],
  [BAD_COMMAND, ['WRONGTYPE', 'CROSSSLOT', 'EXECABORT', 'NOSCRIPT', 'NOGROUP', 'NOPROTO', 'NOTBUSY', 'UNKILLABLE']],
  // A script may have written before it failed.
  [BUG, ['ERR']],
);

/** What ioredis and node-redis throw by themselves, by class or by message. */
// prettier-ignore
const byClientError = table<string>(
  [UNREACHABLE, ['ClientOfflineError', 'RootNodesUnavailableError',
    "Stream isn't writeable and enableOfflineQueue options is false"]],
  [CONNECT_TIMEOUT, ['ConnectionTimeoutError']],
  // These also reject commands that were already sent.
  [INTERRUPTED, ['MaxRetriesPerRequestError', 'ClusterAllFailedError', 'SocketClosedUnexpectedlyError',
    'DisconnectsClientError', 'Connection is closed.', 'Command aborted due to connection close',
    'None of startup nodes is available', "Cluster isn't ready and enableOfflineQueue options is false"]],
  [TIMED_OUT, ['SocketTimeoutError', 'SocketTimeoutDuringMaintenanceError', 'CommandTimeoutDuringMaintenanceError',
    'TimeoutReadError', 'Command timed out']],
  [CONFLICTED, ['WatchError']],
  // Redis does not roll back the commands of a transaction that did succeed.
  [BROKEN, ['MultiErrorReply']],
  [MISUSE, ['ClientClosedError', 'Connection in subscriber mode, only subscriber commands may be used']],
);

export function recogniseRedis(error: object): FullVerdict | undefined {
  const names = namesOf(error);
  const message = readText(error, 'message') ?? '';
  const clientError = firstFound([...names, message], byClientError);
  if (clientError || !(names.includes('ReplyError') || names.includes('ErrorReply'))) return clientError;
  // A transaction is discarded whole, for the reason of the command that was refused.
  const refusal = message.startsWith('EXECABORT')
    ? readText(error, 'previousErrors', 0, 'message')
    : undefined;
  const byRefusal = byReply(refusal?.split(' ', 1)[0]);
  if (byRefusal?.kind === 'system') return byRefusal;
  return message.startsWith('ERR max number of clients')
    ? REJECTED_FOR_NOW
    : byReply(message.split(' ', 1)[0]);
}
