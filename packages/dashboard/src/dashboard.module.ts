import type { IncomingHttpHeaders } from 'node:http';
import {
  Body,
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
import { QueueView } from './queue-view.js';
import { type Reply, sendJson, sendPage } from './responses.js';

/** What `DashboardModule.register()` accepts. */
export interface DashboardOptions {
  /** Decides who may look. It is required, since the page shows failures and settings. */
  readonly guard: Type<CanActivate> | CanActivate;
  /** Adds buttons to replay, resolve or discard a dead letter, and to force or reset a circuit. Default `false`. */
  readonly actions?: boolean;
  /** Default `'breakwater'`. */
  readonly path?: string;
  /** Modules that the guard's dependencies come from. */
  readonly imports?: ModuleMetadata['imports'];
}

/** The option may come from an environment variable, as text. */
function parseActions(actions: unknown = false): boolean {
  const text = String(actions).trim().toLowerCase();
  if (text === 'true' || text === 'false' || text === '') return text === 'true';
  throw new ConfigurationError(
    `DashboardModule.register: actions is ${JSON.stringify(actions)}; use true or false.`,
  );
}

/** One live page about every process on the app's `store`, or else about this one. */
@Module({})
export class DashboardModule {
  static register(options: DashboardOptions): DynamicModule {
    const { guard, path = 'breakwater', imports } = options ?? {};
    const hasActions = parseActions(options?.actions);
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
        sendPage(reply);
      }

      @Get('data')
      async data(@Res() reply: Reply, @Query() query: Record<string, unknown>): Promise<void> {
        const view = await this.state.view(pageQueryOf(query));
        sendJson(reply, { ...view, hasActions });
      }

      @Post('act')
      async act(
        @Res() reply: Reply,
        @Query() query: Record<string, unknown>,
        @Headers() headers: IncomingHttpHeaders,
        @Body() body: unknown,
      ): Promise<void> {
        if (!hasActions) throw new NotFoundException();
        const id = typeof query.id === 'string' ? query.id : '';
        const request = { action: textOf(query.action), id, diedAt: textOf(query.diedAt), body };
        const { status, ...result } = await this.actions.run(request, headers);
        reply.status(status);
        sendJson(reply, result);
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
