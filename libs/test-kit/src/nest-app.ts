import type { AddressInfo } from 'node:net';
import type { Server } from 'node:http';
import type {
  INestApplication,
  INestMicroservice,
  LoggerService,
  ModuleMetadata,
  NestApplicationOptions,
} from '@nestjs/common';
import { ExpressAdapter } from '@nestjs/platform-express';
import { FastifyAdapter } from '@nestjs/platform-fastify';
import { Test, type TestingModule } from '@nestjs/testing';
import { ResilienceModule, type ResilienceModuleOptions, ResilienceService } from 'nestjs-breakwater';
import { afterTest } from './fixtures.js';

export const ADAPTERS = ['express', 'fastify'] as const;

export type AdapterName = (typeof ADAPTERS)[number];

/** Keeps the arguments of every log call, by level. */
export class RecordingLogger implements LoggerService {
  readonly errors: unknown[][] = [];
  readonly warnings: unknown[] = [];
  readonly debugs: unknown[] = [];
  log = (): void => undefined;
  error = (...args: unknown[]): void => void this.errors.push(args);
  warn = (message: unknown): void => void this.warnings.push(message);
  debug = (message: unknown): void => void this.debugs.push(message);
}

export interface TestAppOptions extends ModuleMetadata {
  /** `false` leaves `ResilienceModule` out. */
  readonly resilience?: ResilienceModuleOptions | false;
  readonly instrument?: NestApplicationOptions['instrument'];
}

function compile(
  { resilience, instrument, imports = [], ...metadata }: TestAppOptions,
  logs: RecordingLogger,
): Promise<TestingModule> {
  const ours = resilience === false ? [] : [ResilienceModule.forRoot(resilience)];
  return Test.createTestingModule({ ...metadata, imports: [...ours, ...imports] }, { instrument })
    .setLogger(logs)
    .compile();
}

export interface TestContext {
  readonly app: TestingModule;
  readonly logs: RecordingLogger;
  readonly resilience: ResilienceService;
}

/** A started Nest app with no HTTP server. It is closed when the test ends. */
export async function startContext(options: TestAppOptions): Promise<TestContext> {
  const logs = new RecordingLogger();
  const app = await compile(options, logs);
  await app.init();
  afterTest(() => app.close());
  return { app, logs, resilience: app.get(ResilienceService) };
}

export interface Answer {
  readonly status: number;
  readonly headers: Headers;
  readonly text: string;
  readonly body: unknown;
}

export interface TestApp {
  readonly app: INestApplication;
  readonly logs: RecordingLogger;
  readonly url: string;
  get(path: string, init?: RequestInit): Promise<Answer>;
  post(path: string, body?: unknown): Promise<Answer>;
}

/** A Nest app that listens on loopback. It is closed when the test ends. */
export async function startApp(
  adapter: AdapterName,
  {
    setUp,
    trustProxy = false,
    ...options
  }: TestAppOptions & { readonly setUp?: (app: INestApplication) => unknown; readonly trustProxy?: boolean },
): Promise<TestApp> {
  const logs = new RecordingLogger();
  const httpAdapter = adapter === 'express' ? new ExpressAdapter() : new FastifyAdapter({ trustProxy });
  if (httpAdapter instanceof ExpressAdapter) httpAdapter.set('trust proxy', trustProxy);
  const app = (await compile(options, logs)).createNestApplication<INestApplication<Server>>(httpAdapter);
  await setUp?.(app);
  await app.listen(0, '127.0.0.1');
  afterTest(() => {
    app.getHttpServer().closeAllConnections();
    return app.close();
  });

  const url = `http://127.0.0.1:${(app.getHttpServer().address() as AddressInfo).port}`;
  const get = async (path: string, init?: RequestInit): Promise<Answer> => {
    const response = await fetch(url + path, init);
    const text = await response.text();
    const isJson = text !== '' && response.headers.get('content-type')?.includes('json');
    return {
      status: response.status,
      headers: response.headers,
      text,
      body: isJson ? JSON.parse(text) : undefined,
    };
  };
  const post = (path: string, body: unknown = {}): Promise<Answer> =>
    get(path, {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: typeof body === 'string' ? body : JSON.stringify(body),
    });
  return { app, logs, url, get, post };
}

/** A microservice that listens. It is closed when the test ends. */
export async function startMicroservice(
  transport: object,
  options: TestAppOptions,
): Promise<{ readonly logs: RecordingLogger; readonly service: INestMicroservice; close(): Promise<void> }> {
  const logs = new RecordingLogger();
  const service = (await compile(options, logs)).createNestMicroservice(transport);
  let closed: Promise<void> | undefined;
  const close = (): Promise<void> => (closed ??= service.close());
  afterTest(close);
  await service.listen();
  return { logs, service, close };
}
