// Runs the built package against PostgreSQL, in either format, alone or beside OpenTelemetry's instrumentation.
import { ChildProcess } from 'node:child_process';
import { hasSubscribers } from 'node:diagnostics_channel';
import { once } from 'node:events';
import { Agent, ClientRequest } from 'node:http';
import Module, { createRequire } from 'node:module';
import { Socket } from 'node:net';
import zlib from 'node:zlib';
import { NestFactory } from '@nestjs/core';
import type { INestApplicationContext } from '@nestjs/common';
import { PgInstrumentation } from '@opentelemetry/instrumentation-pg';
import {
  BasicTracerProvider,
  InMemorySpanExporter,
  SimpleSpanProcessor,
} from '@opentelemetry/sdk-trace-base';
import type * as Breakwater from 'nestjs-breakwater';
import type * as Pg from 'pg';

const [format, company, port, deadPort] = process.argv.slice(2);
const exporter = new InMemorySpanExporter();
if (company === 'traced')
  new PgInstrumentation().setTracerProvider(
    new BasicTracerProvider({ spanProcessors: [new SimpleSpanProcessor(exporter)] }),
  );

const load = async (name: string): Promise<unknown> =>
  (format === 'esm' ? import(name) : createRequire(import.meta.url)(name)) as unknown;
const pg = (await load('pg')) as typeof Pg;
const { ResilienceModule, ResilienceService } = (await load('nestjs-breakwater')) as typeof Breakwater;
const currentQuery = (): unknown => Reflect.get(pg.Client.prototype, 'query');
const original = currentQuery();

/** All that a watcher of Node's own modules, or of pg, might have left changed. */
function surfaces(): Map<string, unknown> {
  const binding = (name: string): object =>
    (Reflect.get(process, 'binding') as (name: string) => object)(name);
  const lookup = Reflect.get(binding('cares_wrap'), 'GetAddrInfoReqWrap') as new () => object;
  const classes = [Socket, Agent, ClientRequest, ChildProcess, Response, Module, Object, lookup, pg.Client];
  const objects = [
    ...classes.map(({ prototype }) => prototype as object),
    zlib,
    binding('fs'),
    binding('spawn_sync'),
  ];
  return new Map(
    objects.flatMap((object, index) =>
      Object.entries(Object.getOwnPropertyDescriptors(object)).map(
        ([key, property]) =>
          [
            `${index} ${key}`,
            Reflect.get(property, 'get') ?? property.value ?? property.configurable,
          ] as const,
      ),
    ),
  );
}
const before = surfaces();

const pool = new pg.Pool({ host: '127.0.0.1', port: Number(port), user: 'test', database: 'postgres' });
await pool.query('create table marks (id int)');
const start = (watch: boolean): Promise<INestApplicationContext> =>
  NestFactory.createApplicationContext(ResilienceModule.forRoot({ watch }), { logger: false });

async function writeAndFail(app: INestApplicationContext): Promise<object> {
  const resilience = app.get(ResilienceService);
  let runs = 0;
  const work = async (): Promise<never> => {
    await pool.query('insert into marks values ($1)', [++runs]);
    throw Object.assign(new Error('refused'), { code: 'ECONNREFUSED' });
  };
  await resilience.execute({ retry: { delay: 0 } }, work).catch(() => undefined);
  return { runs, watchers: resilience.audit().watchers };
}

async function everyForm(): Promise<object> {
  type Result = Pg.QueryResult<{ n: number }>;
  const client = await pool.connect();
  const first = (result: Result): unknown => result.rows[0]?.n;
  const results = {
    promise: first(await client.query('select $1::int n', [1])),
    callback: first(
      await new Promise<Result>((resolve) => client.query('select 2 n', (_error, result) => resolve(result))),
    ),
    options: first(await client.query({ text: 'select $1::int n', values: [3], name: 'three' })),
    submitted: first(((await once(client.query(new pg.Query('select 4 n')), 'end')) as [Result])[0]),
    error: await client.query('selec').catch(({ code }: Pg.DatabaseError) => code),
  };
  client.release();
  return results;
}

const [unwatchedApp, report] = [await start(false), {}];
const unwatched = await writeAndFail(unwatchedApp);
const [app, lastApp] = [await start(true), await start(true)];
exporter.reset();
Object.assign(report, {
  unwatched,
  watched: await writeAndFail(app),
  fetched: await app
    .get(ResilienceService)
    .execute({}, () => fetch(`http://127.0.0.1:${deadPort}`).catch(() => 'refused')),
  results: await app.get(ResilienceService).execute({}, everyForm),
  isTraced: exporter.getFinishedSpans().some(({ name }) => name.includes('INSERT')),
});
await Promise.all([unwatchedApp.close(), app.close()]);
const wrappedWithOneAppLeft = currentQuery() !== original;
await Promise.all([lastApp.close(), pool.end()]);
process.send?.({
  ...report,
  wrappedWithOneAppLeft,
  changedAfterwards: [...surfaces()].filter(([key, value]) => before.get(key) !== value).map(([key]) => key),
  driversLoadedByUs: Object.keys(createRequire(import.meta.url).cache).filter((path) =>
    /node_modules.(mysql2|ioredis|mongodb|nodemailer|@prisma|amqplib|kafkajs|undici)\b/.test(path),
  ),
  listensAfterwards:
    hasSubscribers('undici:request:create') || hasSubscribers('tracing:postgres:query:start'),
});
