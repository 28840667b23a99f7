// Where @nestjs/schedule and @nestjs/bullmq wrap the methods that they run. Neither has an interceptor.
import type { ModulesContainer } from '@nestjs/core';
import { RootScope, runInScope } from '../../../core/src/internal.js';
import { wrap } from '../../../platform/src/internal.js';
import { classOf, registrationsIn } from './providers.js';

const WRAPPERS: Readonly<Record<string, string | undefined>> = {
  ScheduleExplorer: 'wrapFunctionInTryCatchBlocks',
  ProcessorDecoratorService: 'decorate',
};

/** Gives each run of a `@Cron`, `@Interval`, `@Timeout` or `@Processor` a context of its own. Returns what undoes that. */
export function separateBackgroundRuns(modules: ModulesContainer): (() => void)[] {
  const classes = new Set(registrationsIn(modules, ['providers']).flatMap((each) => classOf(each) ?? []));
  return [...classes].flatMap(({ name, prototype }) => {
    if (!Object.hasOwn(WRAPPERS, name)) return [];
    const stop = wrap(prototype as object, WRAPPERS[name]!, (self, args, original) => {
      const run = original.apply(self, args) as (...runArgs: unknown[]) => unknown;
      const separate = (...runArgs: unknown[]): unknown => runInScope(new RootScope(), () => run(...runArgs));
      // BullMQ gives a processor its signal only if it declares a third parameter.
      return Object.defineProperty(separate, 'length', { value: run.length });
    });
    return stop ?? [];
  });
}
