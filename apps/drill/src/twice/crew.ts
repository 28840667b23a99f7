import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';

/** Processes of one script that a drill kills and starts again. Each sends a message when it is ready. */
export class Crew<Greeting> {
  readonly members: { readonly child: ChildProcess; readonly greeting: Greeting }[] = [];

  constructor(
    private readonly script: URL,
    private readonly args: readonly string[],
  ) {}

  async add(): Promise<void> {
    const child = fork(this.script, this.args);
    const exit = once(child, 'exit').then(() =>
      Promise.reject(new Error(`${this.script.pathname} did not start`)),
    );
    const [greeting] = (await Promise.race([once(child, 'message'), exit])) as [Greeting];
    this.members.push({ child, greeting });
  }

  /** Ends the oldest, and starts another. */
  async replace(signal: NodeJS.Signals): Promise<void> {
    const { child } = this.members.shift()!;
    if (child.kill(signal)) await once(child, 'exit');
    await this.add();
  }

  stop(): void {
    for (const { child } of this.members.splice(0)) child.kill('SIGKILL');
  }
}

/** Runs the work for each number below `count`, so many at a time. */
export async function inParallel(
  count: number,
  atOnce: number,
  work: (index: number) => Promise<unknown>,
): Promise<void> {
  let next = 0;
  const worker = async (): Promise<void> => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: atOnce }, worker));
}

/** Prints the figures, and fails the drill unless all is well. */
export function report(figures: object, isWell: boolean): void {
  console.table(figures);
  process.send?.(figures);
  process.exitCode = isWell ? 0 : 1;
}
