import { readInteger, readText } from '../../../platform/src/internal.js';
import { table } from '../verdict/table.js';
import type { FullVerdict } from '../verdict/verdict.js';
import {
  CONNECT_TIMEOUT,
  CONTENDED,
  DECLINED,
  INTERRUPTED,
  LOCKED_OUT,
  REJECTED_FOR_NOW,
  UNREACHABLE,
  UNTRUSTED,
} from '../verdict/verdicts.js';

/** Reply codes of RFC 5321 and 4954. One that is not here goes by its first digit. */
const byReply = table<number>(
  // One mailbox is busy, greylisted or full.
  [CONTENDED, [450, 452]],
  [LOCKED_OUT, [521, 530, 534, 535, 538]],
);

/** nodemailer's own codes, which replace the socket's. */
const byCode = table<string>(
  [UNREACHABLE, ['EDNS']],
  [INTERRUPTED, ['ECONNECTION', 'ESOCKET']],
  [UNTRUSTED, ['ETLS', 'EREQUIRETLS']],
  [LOCKED_OUT, ['EAUTH', 'ENOAUTH']],
  [DECLINED, ['EENVELOPE', 'EMESSAGE']],
);

export function recogniseSmtp(error: object): FullVerdict | undefined {
  const command = readText(error, 'command');
  if (command === undefined) return undefined;
  const reply = readInteger(error, 'responseCode');
  if (reply !== undefined && reply >= 400)
    return byReply(reply) ?? (reply < 500 ? REJECTED_FOR_NOW : command === 'CONN' ? LOCKED_OUT : DECLINED);

  if (readText(error, 'syscall') === 'connect') return UNREACHABLE;
  const code = readText(error, 'code');
  const isBeforeGreeting = /^(Connection timeout|Greeting never received)/.test(
    readText(error, 'message') ?? '',
  );
  return code === 'ETIMEDOUT' && isBeforeGreeting ? CONNECT_TIMEOUT : byCode(code);
}
