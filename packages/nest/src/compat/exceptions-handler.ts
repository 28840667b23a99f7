// Nest gives every HTTP failure, of a handler, guard or middleware, to an `ExceptionsHandler`, which picks the filter.
import type { ArgumentsHost } from '@nestjs/common';
import { FILTER_CATCH_EXCEPTIONS } from '@nestjs/common/constants.js';
import { BaseExceptionFilter } from '@nestjs/core';
import { ExceptionsHandler } from '@nestjs/core/exceptions/exceptions-handler.js';
import { processWide, wrap } from '../../../platform/src/internal.js';

type Class = abstract new (...args: never[]) => unknown;

interface Handler {
  /** The app's HTTP adapter. */
  readonly applicationRef: object;
  /** In the order in which they are tried. */
  readonly filters: readonly { readonly exceptionMetatypes: readonly Class[] }[];
}

interface Rewrite {
  readonly ownFilter: Class;
  rewrite(exception: unknown, host: ArgumentsHost): unknown;
}

/** By adapter. The patch is made once, and does nothing for an app that is not here. */
const rewrites = (): WeakMap<object, Rewrite> =>
  processWide('exception-rewrites', () => {
    const byAdapter = new WeakMap<object, Rewrite>();
    wrap<Handler>(ExceptionsHandler.prototype, 'next', (handler, [exception, host], next) => {
      const app = byAdapter.get(handler.applicationRef);
      const given =
        app && goesToOtherFilter(handler, exception, app.ownFilter)
          ? app.rewrite(exception, host as ArgumentsHost)
          : exception;
      return next.call(handler, given, host);
    });
    return byAdapter;
  });

/** Lets `rewrite` replace each exception that would go to Nest itself, or to a catch-all filter other than `ownFilter`. */
export function beforeOtherFilters(adapter: object, rewrite: Rewrite): void {
  rewrites().set(adapter, rewrite);
}

function goesToOtherFilter({ filters }: Handler, exception: unknown, ownFilter: Class): boolean {
  const types = filters
    .map(({ exceptionMetatypes }) => exceptionMetatypes)
    .find((each) => each.length === 0 || each.some((type) => exception instanceof type));
  // Nest keeps the very list that `@Catch` left on the filter's class.
  if (types === Reflect.getMetadata(FILTER_CATCH_EXCEPTIONS, ownFilter)) return false;
  return !types || types.length === 0 || types.some((type) => type.name === 'Error');
}

/** The status and body that Nest's own filter would send. */
export function nestResponseTo(exception: unknown): { status: number; body: unknown } {
  const answer = { status: 500, body: undefined as unknown };
  const adapter = {
    isHeadersSent: () => false,
    reply: (_response: unknown, body: unknown, status: number) => Object.assign(answer, { status, body }),
  };
  new BaseExceptionFilter(adapter as never).catch(exception, { getArgByIndex: () => undefined } as never);
  return answer;
}
