import { type ChildProcess, spawn, type SpawnOptions } from 'node:child_process';
import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

export interface RunningServer {
  readonly port: number;
  stop(): Promise<void>;
}

/** A program in a process group of its own, which ends when this process does, even in a crash. */
export function launch(
  program: string,
  args: readonly string[],
  options: SpawnOptions = {},
  stderr: 'ignore' | 'pipe' = 'ignore',
): ChildProcess {
  const script = '"$0" "$@" </dev/null & read _; kill -9 0';
  return spawn('sh', ['-c', script, program, ...args], {
    ...options,
    stdio: ['pipe', 'ignore', stderr],
    detached: true,
  });
}

export async function kill(child: ChildProcess): Promise<void> {
  if (child.exitCode !== null || child.signalCode !== null) return;
  process.kill(-child.pid!, 'SIGKILL');
  await once(child, 'exit');
}

/** Waits for up to three minutes, since MongoDB may run in an emulator. */
export async function untilListening(port: number, child: ChildProcess): Promise<void> {
  for (let tries = 0; tries < 3_600; tries++) {
    const socket = connect(port, '127.0.0.1');
    const isUp = await once(socket, 'connect').then(Boolean, () => false);
    socket.destroy();
    if (isUp) return;
    await sleep(50);
  }
  throw new Error(`${child.spawnargs[3]} did not start`);
}
