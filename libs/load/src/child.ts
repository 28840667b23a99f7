import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';

/** Forks a script, gives `use` its first message, and kills it afterwards. */
export async function withChild<Message, Result>(
  script: URL,
  { args = [], env = {} }: { readonly args?: readonly string[]; readonly env?: NodeJS.ProcessEnv },
  use: (message: Message, child: ChildProcess) => Result | Promise<Result>,
): Promise<Result> {
  const child = fork(script, args, {
    env: { ...process.env, ...env },
    execArgv: ['--expose-gc'],
    stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
  });
  const closed = once(child, 'close');
  try {
    const early = closed.then(() => Promise.reject(new Error(`${script.pathname} ended before it reported`)));
    const [message] = (await Promise.race([once(child, 'message'), early])) as [Message];
    return await use(message, child);
  } finally {
    child.kill('SIGKILL');
    await closed;
  }
}
