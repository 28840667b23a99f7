import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { describe } from '@jest/globals';

export function findProgram(name: string): string | undefined {
  return (process.env.PATH ?? '')
    .split(delimiter)
    .map((directory) => join(directory, name))
    .find((path) => existsSync(path));
}

/** `describe`, or a skip that says what to install. With `FORBID_SKIPS` set, a missing program is a failure. */
export function describeWith(
  program: string,
  howToInstall: string,
): (title: string, tests: () => void) => void {
  if (findProgram(program)) return describe;
  const notice = `${program} is not on PATH; ${howToInstall}.`;
  if (process.env.FORBID_SKIPS) throw new Error(notice);
  process.stderr.write(`Skipping tests: ${notice}\n`);
  return describe.skip;
}
