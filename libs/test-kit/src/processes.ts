import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { afterTest } from './fixtures.js';

/** Starts a script of `libs/processes`, which `npm test` has built. It is killed when the test ends. */
export function startProcess(name: string, ...args: string[]): ChildProcess {
  const script = new URL(`../../../build/libs/processes/src/${name}.js`, import.meta.url);
  const child = fork(script, args, {
    execArgv: ['--expose-gc'],
    stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
  });
  afterTest(() => child.kill('SIGKILL'));
  return child;
}

/** Runs a script until it exits by itself, and gives the message that it sent. */
export async function runProcess(name: string, ...args: string[]): Promise<unknown> {
  const child = startProcess(name, ...args);
  let report: unknown;
  child.on('message', (message) => (report = message));
  const [code] = (await once(child, 'close')) as [number | null];
  if (code !== 0) throw new Error(`${name} exited with code ${code}`);
  return report;
}
