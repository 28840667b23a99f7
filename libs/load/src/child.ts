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

export interface Child<Greeting> {
  readonly greeting: Greeting;
  readonly child: ChildProcess;
}

/** The same, with one process for each list of arguments. */
export function withChildren<Greeting, Result>(
  script: URL,
  [args, ...others]: readonly (readonly string[])[],
  use: (children: Child<Greeting>[]) => Promise<Result>,
): Promise<Result> {
  if (!args) return use([]);
  return withChild(script, { args }, (greeting: Greeting, child) =>
    withChildren<Greeting, Result>(script, others, (rest) => use([{ greeting, child }, ...rest])),
  );
}

/** Sends a child a message, and waits for its next one. */
export async function ask<Answer>(child: ChildProcess): Promise<Answer> {
  const done = new AbortController();
  child.send('go');
  const [answer] = (await Promise.race([
    once(child, 'message', done),
    once(child, 'exit', done).then(() => Promise.reject(new Error('A child ended before it answered'))),
  ]).finally(() => done.abort())) as [Answer];
  return answer;
}
