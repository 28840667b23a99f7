import { setTimeout as sleep } from 'node:timers/promises';
import { stripVTControlCharacters } from 'node:util';
import { classifyFully } from '../../errors/src/internal.js';
import { readText } from '../../platform/src/internal.js';
import { RECOVERY_PAUSES_MS } from './run.js';

const MAX_MESSAGE = 200;

/** Runs the user's check of the data. Returns why it failed, on one line, or nothing if it passed. */
export async function failureOf(
  check: (response: unknown) => unknown,
  response: unknown,
): Promise<string | undefined> {
  let outage: unknown;
  for (const pauseMs of RECOVERY_PAUSES_MS) {
    await sleep(pauseMs);
    try {
      return (await check(response)) === false ? 'It returned false.' : undefined;
    } catch (error) {
      // The check may use a connection that the fault has closed, which says nothing of the data.
      const { category } = classifyFully(error);
      if (category !== 'unavailable' && category !== 'timeout')
        return oneLine(readText(error, 'message') ?? String(error));
      outage = error;
    }
  }
  throw outage;
}

function oneLine(message: string): string {
  const line = stripVTControlCharacters(message).replaceAll(/\s+/g, ' ').trim();
  return line.length > MAX_MESSAGE ? `${line.slice(0, MAX_MESSAGE)}…` : line;
}
