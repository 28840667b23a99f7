import { createHash } from 'node:crypto';
import type { IncomingHttpHeaders } from 'node:http';
import {
  type CanActivate,
  Controller,
  type DynamicModule,
  Get,
  Headers,
  Inject,
  NotFoundException,
  Post,
  Module,
  type ModuleMetadata,
  Query,
  Res,
  type Type,
  UseGuards,
  VERSION_NEUTRAL,
} from '@nestjs/common';
import { ConfigurationError, Priority, ProgrammingException, RateLimit } from '../../module/src/index.js';
import { DashboardActions } from './dashboard-actions.js';
import { DashboardState } from './dashboard-state.js';
import { Recorder } from './local/recorder.js';
import { pageQueryOf, textOf } from './page-query.js';
import { PAGE } from './page.generated.js';
import { QueueView } from './queue-view.js';

/** What `DashboardModule.register()` accepts. */
export interface DashboardOptions {
  /** Decides who may look. It is required, since the page shows failures and settings. */
  readonly guard: Type<CanActivate> | CanActivate;
  /** Adds buttons to replay or discard a dead letter, and to force or reset a circuit. Default `false`. */
  readonly actions?: boolean;
  /** Default `'breakwater'`. */
  readonly path?: string;
  /** Modules that the guard's dependencies come from. */
  readonly imports?: ModuleMetadata['imports'];
}

/** What Express's response and Fastify's reply have in common. */
interface Reply {
  header(name: string, value: string): unknown;
  send(body: string): unknown;
}

const hashOf = (source: string): string => `'sha256-${createHash('sha256').update(source).digest('base64')}'`;

const HTML = PAGE.html
  .replace('<!-- style -->', () => `<style>${PAGE.css}</style>`)
  .replace('<!-- script -->', () => `<script type="module">${PAGE.js}</script>`);
const HEADERS = {
  'content-security-policy': `default-src 'none'; connect-src 'self'; img-src data:; style-src ${hashOf(PAGE.css)}; script-src ${hashOf(PAGE.js)}; frame-ancestors 'none'`,
  'cache-control': 'no-store',
  'x-content-type-options': 'nosniff',
};

// Sent directly, so that no interceptor of the app's rewraps it.
function send(reply: Reply, type: string, body: string): void {
  for (const [name, value] of Object.entries({ ...HEADERS, 'content-type': `${type}; charset=utf-8` }))
    reply.header(name, value);
  reply.send(body);
}

/** It may come from the environment, as text. */
function isOn(actions: unknown = false): boolean {
  const word = String(actions).trim().toLowerCase();
  if (word === 'true' || word === 'false' || word === '') return word === 'true';
  throw new ConfigurationError(
    `DashboardModule.register: actions is ${JSON.stringify(actions)}; use true or false.`,
  );
}

/** One live page about every process on the app's `store`, or else about this one. */
@Module({})
export class DashboardModule {
  static register(options: DashboardOptions): DynamicModule {
    const { guard, path = 'breakwater', imports } = options ?? {};
    const hasActions = isOn(options?.actions);
    const guardLike = (typeof guard === 'function' ? guard.prototype : guard) as
      Partial<CanActivate> | undefined;
    if (typeof guardLike?.canActivate !== 'function') {
      throw new ProgrammingException(
        'DashboardModule.register: guard is missing or has no canActivate; pass a guard that admits only your operators.',
      );
    }

    @Controller({ path, version: VERSION_NEUTRAL })
    @UseGuards(guard)
    @RateLimit(false)
    @Priority('critical')
    class DashboardController {
      constructor(
        @Inject(DashboardState) private readonly state: DashboardState,
        @Inject(DashboardActions) private readonly actions: DashboardActions,
      ) {}

      @Get()
      page(@Res() reply: Reply): void {
        send(reply, 'text/html', HTML);
      }

      @Get('data')
      async data(@Res() reply: Reply, @Query() query: Record<string, unknown>): Promise<void> {
        const view = await this.state.view(pageQueryOf(query));
        send(reply, 'application/json', JSON.stringify({ ...view, hasActions }));
      }

      @Post('act')
      async act(
        @Res() reply: Reply,
        @Query() query: Record<string, unknown>,
        @Headers() headers: IncomingHttpHeaders,
      ): Promise<void> {
        if (!hasActions) throw new NotFoundException();
        const id = typeof query.id === 'string' ? query.id : '';
        const isForAll = await this.actions.run(textOf(query.action), id, headers);
        send(reply, 'application/json', JSON.stringify({ isForAll }));
      }
    }
    return {
      module: DashboardModule,
      imports,
      controllers: [DashboardController],
      providers: [DashboardState, DashboardActions, QueueView, Recorder],
    };
  }
}
