import { createHash, randomBytes, randomUUID, timingSafeEqual } from 'node:crypto';
import { toBoundedJson } from '../../../errors/src/internal.js';
import type { AppServices } from '../jobs.js';
import type { Journal } from './journal.js';
import type { StoredEnding } from './stored-job.js';

export const newSecret = (): string => randomBytes(24).toString('base64url');

/** Safe in a URL. */
export const callbackToken = (ticket: string, secret: string): string =>
  `${Buffer.from(ticket).toString('base64url')}.${secret}`;

export function parseToken(token: unknown): { readonly ticket: string; readonly secret: string } | undefined {
  const [, ticket, secret] =
    /^([\w-]{1,1100})\.([\w-]{32})$/.exec(typeof token === 'string' ? token.trim() : '') ?? [];
  return ticket && secret ? { ticket: Buffer.from(ticket, 'base64url').toString(), secret } : undefined;
}

/** The work is done, so a result is kept as whatever JSON makes of it, or else left out. */
export function storeResult(value: unknown, host: AppServices, maxBytes: number): StoredEnding {
  const { value: result, isCut } = toBoundedJson(value, maxBytes);
  if (!isCut) return { result: value === null ? null : result };
  host.runtime.warnings.everyMinute(
    'dropped result',
    () =>
      `A queued call succeeded, and its result was not kept, since it is over ${maxBytes} bytes; return less, or raise maxBytes.`,
  );
  return { isResultDropped: true };
}

const digest = (text: string): Buffer => createHash('sha256').update(text).digest();

/** Notes a callback. It says whether that ended the unit; a repeated, late or forged one does not. */
export async function acceptCallback(
  journal: Journal,
  secret: string,
  ending: StoredEnding,
): Promise<boolean> {
  const [unit, state] =
    [...journal.units].find(
      ([, each]) => each.secret && timingSafeEqual(digest(each.secret), digest(secret)),
    ) ?? [];
  // A job that no worker could run is only paused, and needs its callbacks when it is replayed.
  const isDead = journal.isDead && !journal.death?.unrunnable;
  if (unit === undefined || !state || state.ended || isDead || Date.now() > (state.callbackDueAt ?? Infinity))
    return false;

  const by = randomUUID();
  await journal.append({ type: 'ended', unit, ending, by });
  return journal.units.get(unit)?.ended?.by === by;
}
