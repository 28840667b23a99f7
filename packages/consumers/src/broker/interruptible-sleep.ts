import { type Flag, startTimer } from '../../../platform/src/internal.js';

/** Waits until the time is up or one of the flags is raised. */
export function interruptibleSleep(ms: number, flags: readonly Flag[]): Promise<void> {
  if (flags.some(({ raised }) => raised)) return Promise.resolve();
  return new Promise((resolve) => {
    const end = (): void => {
      for (const cancel of cancels) cancel();
      resolve();
    };
    const cancels = [startTimer(ms, end), ...flags.map((flag) => flag.watch(end))];
  });
}
