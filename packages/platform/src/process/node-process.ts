import { runInThisContext } from 'node:vm';

/** Node's own globals. Under Jest, `globalThis` and `process` are copies. */
export const nodeGlobal = runInThisContext('globalThis') as typeof globalThis;
export const nodeProcess = nodeGlobal.process;
