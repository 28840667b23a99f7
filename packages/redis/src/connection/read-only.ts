import { read } from '../../../errors/src/internal.js';

/** Redis 6 puts a script's error inside its own. `UNBLOCKED` ends a blocking read as the node steps down. */
const FROM_A_REPLICA = /^(READONLY|MASTERDOWN) | -READONLY |^UNBLOCKED .*instance state changed/;

/** Whether Redis refused a command because the node is a replica. Such a command has changed nothing. */
export function isReadOnlyError(error: unknown): boolean {
  const message = read(error, 'message');
  return typeof message === 'string' && FROM_A_REPLICA.test(message);
}
