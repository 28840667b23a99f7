// Compares Node's built-ins and a client's classes before an app starts, with what they are while it works.
import { EventEmitter, once } from 'node:events';
import Module, { createRequire } from 'node:module';
import { Controller, Get, Module as NestModule } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import type * as Breakwater from 'nestjs-breakwater';

const [format, mode, deadPort] = process.argv.slice(2);
const watch = mode === 'watched';
const require = createRequire(import.meta.url);
const MODULES =
  'child_process crypto dns dns/promises events fs fs/promises http http2 https net stream tls zlib';
const GLOBALS = 'AbortController AbortSignal Array Error Function Object Promise Response';
const binding = Reflect.get(process, 'binding') as (name: string) => object;
const roots: [string, unknown][] = [
  ...MODULES.split(' ').map((name): [string, unknown] => [name, require(`node:${name}`)]),
  ...GLOBALS.split(' ').map((name): [string, unknown] => [name, Reflect.get(globalThis, name)]),
  ...['fs', 'spawn_sync'].map((name): [string, unknown] => [`binding ${name}`, binding(name)]),
  ['module', Module],
  ['process', process],
  ['pg', require('pg')],
];

/** Every function and accessor of the roots, of their classes, and of those classes' prototypes. */
function functions(): Map<string, unknown> {
  const found = new Map<string, unknown>();
  const visit = (path: string, object: unknown, depth: number): void => {
    // Node's native `onread` belongs to an instance, and gives a different value at each read of the prototype.
    for (const key of Object.getOwnPropertyNames(object).filter((name) => name !== 'onread')) {
      const property = Object.getOwnPropertyDescriptor(object, key);
      const { value, get, set } = property as { value?: unknown; get?: unknown; set?: unknown };
      const code = typeof value === 'function' ? value : (get ?? set);
      if (code) found.set(`${path}.${key}`, code);
      if (value && depth > 0 && (value === code || key === 'prototype'))
        visit(`${path}.${key}`, value, depth - 1);
    }
  };
  for (const [name, root] of roots) visit(name, root, 2);
  return found;
}

// Node defines some of its properties on first use, or when a module is first imported.
for (const name of MODULES.split(' ')) await import(`node:${name}`);
const refused = (): Promise<unknown> => fetch(`http://127.0.0.1:${deadPort}`);
await refused().catch(() => undefined);
await NestFactory.create(class Empty {}, { logger: false });
const before = functions();

const library: unknown = format === 'esm' ? await import('nestjs-breakwater') : require('nestjs-breakwater');
const { createPolicy, ResilienceModule, ResilienceService, Retry, Timeout } = library as typeof Breakwater;

@Controller()
class Slow {
  @Get()
  @Timeout(5)
  async get(): Promise<never> {
    return new Promise(() => undefined);
  }
}

@NestModule({ imports: [ResilienceModule.forRoot({ watch })], controllers: [Slow] })
class App {}

class MadeByHand {
  @Retry({ delay: 0 })
  async run(work: () => Promise<unknown>): Promise<unknown> {
    return work();
  }
}

// One call starts before the app, and fails after the app has started.
const [early, boot] = [new MadeByHand(), new EventEmitter()];
const acrossStart = runsUnder((work) => early.run(() => (watch ? work() : once(boot, 'done').then(work))));
const app = await NestFactory.create(App, { logger: false });
await app.listen(0, '127.0.0.1');
boot.emit('done');
const resilience = app.get(ResilienceService);

async function runsUnder(guard: (work: () => Promise<unknown>) => Promise<unknown>): Promise<number> {
  let runs = 0;
  await guard(() => (runs++, refused())).catch(() => undefined);
  return runs;
}

const retry = { delay: 0 };
const runs = {
  bare: await runsUnder((work) => resilience.execute({ retry }, work)),
  idempotent: await runsUnder((work) => resilience.execute({ retry, idempotent: true }, work)),
  madeByHand: await runsUnder((work) => new MadeByHand().run(work)),
  madeEarly: [await acrossStart, await runsUnder((work) => early.run(work))],
  policy: await runsUnder((work) => createPolicy({ retry, watch, logger: { warn() {} } }).execute(work)),
};

// A timeout inside a handler is what leads to the patch of `process.emit`.
const timedOut = (await fetch(await app.getUrl())).status;
const after = functions();
const keys = new Set([...before.keys(), ...after.keys()]);
process.send?.({ runs, timedOut, changed: [...keys].filter((key) => before.get(key) !== after.get(key)) });
await app.close();
