import { createHook } from 'node:async_hooks';

/** The first frame outside Node and this file. */
function callerIn(stack = ''): string {
  return (
    stack.split('\n').find((line) => /^\s+at (?!.*(node:|open-resources|OpenResources))/.test(line)) ?? ''
  );
}

/** Follows every TCP socket and each timer of the built package, also those that do not keep the process alive. */
export class OpenResources {
  private readonly timers = new Map<number, string>();
  private readonly sockets = new Set<number>();

  constructor() {
    createHook({ init: this.noteOpened.bind(this), destroy: this.noteClosed.bind(this) }).enable();
  }

  /** For each timer, the line that set it. */
  list(): { timers: string[]; sockets: number } {
    return { timers: [...this.timers.values()], sockets: this.sockets.size };
  }

  private noteOpened(id: number, type: string): void {
    if (type === 'TCPWRAP') this.sockets.add(id);
    if (type !== 'Timeout') return;
    const caller = callerIn(new Error().stack);
    if (/\/dist\/(esm|cjs)\//.test(caller) && !caller.includes('node_modules')) this.timers.set(id, caller);
  }

  private noteClosed(id: number): void {
    this.timers.delete(id);
    this.sockets.delete(id);
  }
}
