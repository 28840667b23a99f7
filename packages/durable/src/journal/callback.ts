import { createHash, randomBytes, randomUUID, timingSafeEqual } from 'node:crypto';
import { toBoundedJson } from '../../../errors/src/internal.js';
import type { AppServices } from '../steps/app-services.js';
import type { StoredEnding } from './entry.js';
import type { Journal } from './journal.js';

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

/** Records a callback. Returns false if it did not end the step, as a repeated, late or forged one does not. */
export async function acceptCallback(
  journal: Journal,
  secret: string,
  ending: StoredEnding,
): Promise<boolean> {
  const [stepId, state] =
    [...journal.steps].find(
      ([, each]) => each.secret && timingSafeEqual(digest(each.secret), digest(secret)),
    ) ?? [];
  if (stepId === undefined || !state || state.ended) return false;
  // A job that no worker could run is only paused, and needs its callbacks when it is replayed.
  const isDead = journal.isDead && !journal.death?.unrunnable;
  if (isDead || Date.now() > (state.callbackDueAt ?? Infinity)) return false;

  const by = randomUUID();
  await journal.append({ type: 'ended', unit: stepId, ending, by });
  return journal.steps.get(stepId)?.ended?.by === by;
}
