import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterEach, beforeEach, jest } from '@jest/globals';
import { InfrastructureException } from 'nestjs-breakwater/core';
import { FlakyServer } from '../../servers/src/flaky-server.js';

/** Fakes the clock for each test of the enclosing block. */
export function useFakeClock(): void {
  beforeEach(() => void jest.useFakeTimers({ doNotFake: ['nextTick', 'queueMicrotask', 'setImmediate'] }));
  afterEach(() => void jest.useRealTimers());
}

/** Moves the fake clock, and lets every promise that can settle do so. */
export async function advance(ms = 0): Promise<void> {
  await jest.advanceTimersByTimeAsync(ms);
}

const cleanUps: (() => unknown)[] = [];

afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0).toReversed()) await cleanUp();
});

/** Runs when the current test ends. */
export function afterTest(cleanUp: () => unknown): void {
  cleanUps.push(cleanUp);
}

/** A server that is stopped when the test ends. */
export async function startServer(...args: Parameters<typeof FlakyServer.start>): Promise<FlakyServer> {
  const server = await FlakyServer.start(...args);
  afterTest(() => server.stop());
  return server;
}

export interface Watched {
  state: 'pending' | 'resolved' | 'rejected';
  value?: unknown;
  error?: unknown;
}

/** A promise's state, readable at any moment. */
export function watch(promise: Promise<unknown>): Watched {
  const watched: Watched = { state: 'pending' };
  promise.then(
    (value) => Object.assign(watched, { state: 'resolved', value }),
    (error: unknown) => Object.assign(watched, { state: 'rejected', error }),
  );
  return watched;
}

/** What a promise rejects with. It fails the test if the promise resolves. */
export function failureOf(promise: Promise<unknown>): Promise<unknown> {
  return promise.then(
    () => Promise.reject(new Error('Expected a rejection')),
    (error: unknown) => error,
  );
}

export interface Gate {
  readonly promise: Promise<unknown>;
  open(value?: unknown): void;
  fail(error: unknown): void;
}

/** Work that ends when the test says so. */
export function gate(): Gate {
  const controls = {} as Omit<Gate, 'promise'>;
  const promise = new Promise((open, fail) => void Object.assign(controls, { open, fail }));
  return { promise, ...controls };
}

/** For a limit on the real clock that healthy work must beat, also on a machine that stalls. */
export const AMPLE_MS = 2_500;

export const sleep = (ms: number): Promise<void> => new Promise((resolve) => void setTimeout(resolve, ms));

/** Lets the event loop poll, as a mail or a file does. A short sleep may end within the turn that began it. */
export const unseenWait = (): Promise<void> => nextTurn().then(() => nextTurn());

export const hang = (): Promise<never> => new Promise(() => undefined);

/** Waits on the real clock for something that another socket or process does. */
export async function until(condition: () => unknown): Promise<void> {
  for (let tries = 0; tries < 2_000; tries++) {
    if (await condition()) return;
    await sleep(10);
  }
  throw new Error(`Never came true: ${String(condition)}`);
}

/** A transient failure whose work may have been done. */
export const outage = (): InfrastructureException =>
  new InfrastructureException('DOWN', 'The dependency is down');

/** A transient failure whose work was not sent. */
export const refused = (): Error =>
  Object.assign(new Error('connect ECONNREFUSED'), { code: 'ECONNREFUSED', syscall: 'connect' });

/** A logger for policies whose warnings the test does not read. */
export const quiet = { warn: (): void => undefined };
