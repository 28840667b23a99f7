// A child process: a Nest app with a route for each program. With no decorator it does not load Breakwater at all.
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { createParamDecorator, Controller, Get, Module, Post } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import pLimit from 'p-limit';
import { installClock } from './clock.mjs';
import { orderFor, performerFor } from './steps.mjs';

const FALLBACK = 'fallback';
/** More than a bare bulkhead runs at once, and enough failures to open a bare circuit. */
const CROWD = 35;
const OUTAGE = [{ kind: 'GET', id: 'outage', fault: { kind: 'refused', times: Infinity } }];
const SAVE = [{ kind: 'INSERT', id: 'saved' }];
const QUEUE_BUSY_MS = 20;

const skip = installClock();
const setUp = once(process, 'message');
process.send({ type: 'started' });
const [{ decorator, runs, ports }] = await setUp;
const breakwater = decorator && (await import('nestjs-breakwater'));
const guards = () => {
  if (!decorator) return [];
  return [decorator === 'Fallback' ? breakwater.Fallback({ value: FALLBACK }) : breakwater[decorator]()];
};
const perform = performerFor(ports);

function decorate({ prototype }, method, decorators) {
  const descriptor = Object.getOwnPropertyDescriptor(prototype, method);
  Object.defineProperty(prototype, method, Reflect.decorate(decorators, prototype, method, descriptor));
}

/** Each run has classes of its own, so that it shares no circuit, bulkhead or retry budget. */
function classesFor({ name, hasFaults, stepCount, program: { caller, steps } }) {
  const queue = pLimit(1);
  const report = (type) => process.send({ type, name });
  /** Reports a rejection or a fallback, and passes the rejection on. */
  async function reportFailure(type, result) {
    try {
      if ((await result) === FALLBACK) report(type);
    } catch (error) {
      report(type);
      throw error;
    }
  }
  let pending = 0;
  async function track(work) {
    if (pending++ === 0) report('busy');
    try {
      return await work();
    } finally {
      if (--pending === 0) report('idle');
    }
  }
  const call = (...args) => reportFailure('nested call failed', app.get(Service).nested(...args));
  const scopeOf = (copy) => ({
    tag: `${name}/${copy}`,
    hasFaults: hasFaults && copy === 0,
    taken: [],
    track,
    queue,
    call,
  });

  class Service {
    async run(...args) {
      await perform(...args);
    }
    async nested(...args) {
      await perform(...args);
    }
  }

  async function callService(copy) {
    // A method that nobody awaits handles its own errors, or the plain app would end too.
    // So does one in a crowd, so that only a refusal can fail the crowd.
    const body = /does not await|crowd/.test(caller) ? [{ kind: 'try', steps }] : steps;
    await reportFailure('failed', app.get(Service).run(body, orderFor(stepCount), scopeOf(copy)));
  }

  class Routes {
    async get(order) {
      await perform(steps, order, scopeOf(0));
    }
    post() {
      return track(async () => {
        const many = (make) => Array.from({ length: CROWD }, (_, copy) => make(copy));
        if (caller.endsWith('after an outage'))
          await Promise.allSettled(many(() => app.get(Service).run(OUTAGE, {}, scopeOf(0))));
        // Somebody else's task is ahead in the queue.
        void queue(() => sleep(QUEUE_BUSY_MS));
        if (caller.startsWith('does not await')) void track(() => callService(0));
        else if (caller === 'awaits a crowd')
          await Promise.all(many((copy) => track(() => callService(copy))));
        else await callService(0);
        await perform(SAVE, {}, scopeOf(0));
      });
    }
  }

  for (const type of [Service, Routes])
    Object.defineProperty(type, 'name', { value: `${type.name}_${name}` });
  decorate(Service, 'run', guards());
  decorate(Service, 'nested', guards());
  createParamDecorator(() => orderFor(stepCount))()(Routes.prototype, 'get', 0);
  if (caller === 'is the GET handler') decorate(Routes, 'get', [Get(), ...guards()]);
  else decorate(Routes, 'post', [Post()]);
  Controller(name)(Routes);
  return { Service, Routes };
}

const classes = runs.map(classesFor);
class AppModule {}
Module({
  imports: decorator ? [breakwater.ResilienceModule.forRoot()] : [],
  providers: classes.map(({ Service }) => Service),
  controllers: classes.map(({ Routes }) => Routes),
})(AppModule);
const app = await NestFactory.create(AppModule, { logger: false, abortOnError: false });
await app.listen({ port: 0, host: '127.0.0.1', backlog: 4_096 });

process.on('disconnect', () => process.exit());
process.on('message', ({ skipMs }) => {
  skip(skipMs);
  // An unhandled rejection ends the process before this is sent.
  setImmediate(() => process.send({ type: 'skipped' }));
});
process.send({ type: 'listening', port: app.getHttpServer().address().port });
