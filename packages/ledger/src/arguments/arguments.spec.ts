import {
  appendFileSync,
  createWriteStream,
  mkdtempSync,
  openSync,
  closeSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { EventEmitter } from 'node:events';
import { appendFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PassThrough, Readable, Writable } from 'node:stream';
import { describe, expect, it } from '@jest/globals';
import { Logger } from '@nestjs/common';
import DataLoader from 'dataloader';
import { Redis } from 'ioredis';
import moment from 'moment';
import mongoose from 'mongoose';
import pg from 'pg';
import pino from 'pino';
import { DataTypes, Sequelize } from 'sequelize';
import { afterTest, failureOf, refused, until } from '../../../../libs/test-kit/src/fixtures.js';
import { createPolicy, definePolicy } from 'nestjs-breakwater/core';

/** Runs a function that does its step and is then refused. */
async function retried(step, args = [], options = {}) {
  const warnings = [];
  let runs = 0;
  const policy = createPolicy({
    retry: { delay: 5 },
    logger: { warn: (text) => warnings.push(text) },
    ...options,
  });
  const work = async () => {
    runs += 1;
    step(...args);
    throw refused();
  };
  await failureOf(policy.execute(work, { args }));
  return { runs, warning: warnings.join('\n') };
}

class User {
  name = 'Ada';
  tags = ['a'];
  logger = new Logger();
  async hashPassword() {}
}
class Order extends EventEmitter {
  n = 0;
  parts = [new EventEmitter()];
  customer = new User();
}
class Report {
  n = 0;
  query() {}
  send() {}
}
const MARK = Symbol('mark');
const sequelize = new Sequelize({ dialect: 'postgres', dialectModule: pg });
const Row = sequelize.define('Row', { name: DataTypes.STRING });
const Document = mongoose.model(
  'Document',
  new mongoose.Schema({ name: String, lines: [{ sku: String }] }, { timestamps: true }),
);
const circle = () => {
  const order = { lines: [] };
  order.lines.push({ order });
  return order;
};
const rows = () => Array.from({ length: 50_000 }, (_, id) => ({ id, name: 'x' }));
const chain = () => Array.from({ length: 50_000 }).reduce((next) => ({ next }), {});

describe.each([
  ['a deleted field', () => ({ a: 1, b: 2 }), (each) => delete each.b, '(b)'],
  ['an added field', () => ({ a: NaN }), (each) => (each.b = undefined), '(b)'],
  ['a nested field', () => ({ lines: [{ n: 1 }] }), (each) => each.lines[0].n++, '(lines.0.n)'],
  ['a shorter list', () => [1, undefined], (each) => each.pop(), ''],
  ['an instance of a class', () => new User(), (each) => each.tags.push('b'), '(tags)'],
  ['an entity that is an emitter', () => new Order(), (each) => each.n++, '(n)'],
  ['an entity with the methods of a client', () => new Report(), (each) => each.n++, '(n)'],
  ['a field with a symbol as its key', () => ({ [MARK]: 0 }), (each) => each[MARK]++, '(Symbol?mark?)'],
  ['a field of a list', () => Object.assign([1], { n: 0 }), (each) => each.n++, ''],
  ['a regular expression', () => /a/g, (each) => each.test('aa'), ''],
  ['a circle', circle, (each) => (each.lines[0].n = 1), '(lines.0.n)'],
  ['a map', () => new Map([['a', { n: 1 }]]), (each) => each.get('a').n++, '(1.n)'],
  ['a set', () => new Set([1]), (each) => each.delete(1), ''],
  ['a date', () => ({ at: new Date(0) }), (each) => each.at.setTime(1), '(at)'],
  ['a moment', () => moment(0), (each) => each.add(1, 'day'), ''],
  ['a buffer', () => Buffer.from('secret'), (each) => each.fill(0), ''],
  ['a URL', () => new URL('http://a.example'), (each) => each.searchParams.append('a', '1'), ''],
  ['a Sequelize row', () => Row.build({ name: 'a' }), (each) => (each.name += 'b'), '(name)'],
  [
    'a Mongoose document',
    () => new Document({ lines: [{ sku: 'a' }] }),
    (each) => (each.lines[0].sku = 'b'),
    '(lines.0.sku)',
  ],
  ['a large list', rows, (each) => each.at(-1).id++, '(49999.id)'],
  ['a deep chain', chain, (each) => (each.next.next = 1), '(next.next)'],
])('%s in the arguments', (_, make, change, path) => {
  it('withholds the retry once it is changed, and is named', async () => {
    const { runs, warning } = await retried((_id, each) => change(each), [7, make()]);
    expect([runs, warning]).toEqual([
      1,
      expect.stringContaining(`${`argument 2 ${path}`.trim()} had been changed`),
    ]);
  });

  it('costs no retry while it is not', async () => {
    expect((await retried(() => undefined, [make()])).runs).toBe(3);
  });
});

describe('an argument that changes by being used', () => {
  class Repository {
    calls = 0;
    pool = new pg.Pool();
    find() {}
  }
  it.each([
    ['a pool', () => new pg.Pool(), (each) => (each.options.max += 1)],
    ['a service on a pool', () => new Repository(), (each) => each.calls++],
    ['a client that is a plain object', () => ({ calls: 0, async query() {} }), (each) => each.calls++],
    ['a Redis client', () => new Redis({ lazyConnect: true }), (each) => each.retryAttempts++],
    ['Sequelize', () => sequelize, (each) => each.define('Other', {})],
    ['a DataLoader', () => new DataLoader(async (keys) => keys), (each) => each.load(1)],
    ['an emitter that gets a listener', () => new Order(), (each) => each.on('paid', () => undefined)],
    ['a logger', () => pino(new PassThrough()), (each) => each.info('a line')],
    [
      'a getter',
      () => ({
        get now() {
          return {};
        },
      }),
      (each) => each.now,
    ],
    ['a moment that is formatted', () => moment(0), (each) => each.format('LL')],
    [
      'a Sequelize row that is stamped',
      () => Row.build({}),
      (each) => each.setDataValue('updatedAt', new Date()),
    ],
    [
      'a Mongoose document that is read',
      () => new Document({ lines: [{}] }),
      (each) => [each.toJSON(), each.validate(), (each.updatedAt = new Date())],
    ],
  ])('such as %s costs no retry', async (_, make, use) => {
    expect((await retried(({ given }) => use(given), [{ given: make() }])).runs).toBe(3);
  });
});

describe('the check of arguments', () => {
  it('withholds the retry of a call beyond its bound', async () => {
    const { runs, warning } = await retried(() => undefined, [Array(2_000_001)]);
    expect([runs, warning]).toEqual([1, expect.stringContaining('argument 1 is too large to check')]);
  });

  it.each([
    [{ idempotent: true }, 3, false],
    [{ retry: { maxAttempts: 1 } }, 1, false],
    [{ retry: undefined, circuitBreaker: {} }, 1, false],
    [{}, 1, true],
  ])('is made only where it can withhold a retry: %j', async (options, runs, isRead) => {
    let reads = 0;
    const nested = new Proxy({}, { ownKeys: () => (reads++, []) });
    const result = await retried((each) => each.n++, [{ n: 0, a: { b: { c: { d: { nested } } } } }], options);
    expect([result.runs, reads > 0]).toEqual([runs, isRead]);
  });

  it('sees a change that is made during the backoff', async () => {
    expect(
      (await retried((each) => setImmediate(() => each.n++), [{ n: 0 }], { retry: { delay: 100 } })).runs,
    ).toBe(1);
  });

  it('also answers mayRepeat', async () => {
    const again = definePolicy({
      name: 'again',
      inside: 'retry',
      create: () => (call, next) =>
        next().catch((error) => (call.mayRepeat(error) ? next() : Promise.reject(error))),
    });
    const runsOf = async (step) =>
      (await retried(step, [{ n: 0 }], { retry: undefined, use: [again()] })).runs;
    expect([await runsOf((each) => each.n), await runsOf((each) => each.n++)]).toEqual([2, 1]);
  });
});

describe('a stream in the arguments', () => {
  const sink = () => new Writable({ write: (_chunk, _encoding, done) => done() });
  it.each([
    ['written to', sink, (out) => out.write('a'), 1],
    ['ended', () => new PassThrough(), (out) => out.end(), 1],
    [
      'a web stream that is written to',
      () => new WritableStream(),
      (out) => out.getWriter().releaseLock(),
      1,
    ],
    ['left alone', sink, () => undefined, 3],
    ['filled by its own source', () => Readable.from(['a', 'b']).pipe(new PassThrough()), () => undefined, 3],
  ])('that is %s', async (_, make, use, runs) => {
    const result = await retried(({ out }) => use(out), [{ out: make() }]);
    expect([result.runs, result.warning.includes('written to argument 1 (out)')]).toEqual([runs, runs === 1]);
  });
});

describe('what can be read only once', () => {
  it.each([
    ['the values of a set', () => new Set([1]).values(), (each) => [...each], 1],
    ['matches', () => 'aa'.matchAll(/a/g), (each) => [...each], 1],
    [
      'a generator',
      function* () {
        yield 1;
      },
      (each) => [...each],
      1,
    ],
    ['a stream that is read', () => Readable.from(['a']), (each) => each.resume(), 1],
    ['a stream that is not', () => Readable.from(['a']), () => undefined, 3],
  ])('is found at any depth: %s', async (_, make, use, runs) => {
    const result = await retried(({ a }) => use(a.b), [{ a: { b: make() } }]);
    expect([result.runs, result.warning.includes('argument 1 (a.b) can be read only once')]).toEqual([
      runs,
      runs === 1,
    ]);
  });

  it('also withholds the retry of an idempotent method', async () => {
    expect((await retried((each) => [...each], [[1].values()], { idempotent: true })).runs).toBe(1);
  });
});

describe('a file', () => {
  function pathOf(name) {
    const directory = mkdtempSync(join(tmpdir(), 'breakwater-file-'));
    afterTest(() => rmSync(directory, { recursive: true }));
    writeFileSync(join(directory, name), '');
    return join(directory, name);
  }

  it.each([
    ['appendFileSync of text', (path) => appendFileSync(path, '.')],
    ['appendFileSync of bytes', (path) => appendFileSync(path, Buffer.from('.'))],
    ['an appendFile that is not awaited', (path) => void appendFile(path, '.')],
    ['a stream', (path) => createWriteStream(path, { flags: 'a' }).end('.')],
    ['a rename', (path) => renameSync(`${path}.new`, path)],
  ])('is written once by %s, and named', async (_, write) => {
    const path = pathOf('rows.csv');
    writeFileSync(`${path}.new`, '.');
    const { runs, warning } = await retried(write, [path]);
    await until(() => readFileSync(path, 'utf8') === '.');
    expect([runs, warning]).toEqual([1, expect.stringMatching(/a change to a file \(.*rows\.csv/)]);
  });

  it('counts whatever its name, unless a logger writes it', async () => {
    const path = pathOf('app.log');
    const descriptor = openSync(path, 'a');
    afterTest(() => closeSync(descriptor));
    const logger = { warn: (line) => appendFileSync(path, line) };
    const logged = pino(pino.destination({ dest: path, sync: true }));
    const steps = [
      () => appendFileSync(path, '.'),
      () => logger.warn('.'),
      () => logged.info('.'),
      () => [writeSync(descriptor, '.'), appendFileSync(descriptor, '.')],
      () =>
        createWriteStream(path, { flags: 'a' })
          .on('error', () => undefined)
          .end('.'),
      () => readFileSync(path),
    ];
    const runs = [];
    for (const step of steps) runs.push((await retried(step)).runs);
    expect(runs).toEqual([1, 3, 3, 3, 3, 3]);
  });
});
