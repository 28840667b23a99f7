import { type DynamicModule, Module } from '@nestjs/common';
import * as z from 'zod/mini';
import type { Plan, ToolSignatures } from '../../durable/src/index.js';
import type { UntypedTools } from '../../durable/src/internal.js';
import { ConfigurationError } from '../../errors/src/index.js';
import { FeatureHost } from '../../nest/src/internal.js';
import { callback, name, option, parseOptions, settingsObject } from '../../options/src/internal.js';
import { isObject } from '../../platform/src/internal.js';
import { ToolExecutor } from './tool-executor.js';
import { ToolCatalogue } from './tool/tool-catalogue.js';
import { parseToolSettings, type ToolSettings } from './tool/tool.settings.js';

/** What `ToolsModule.register()` accepts. */
export interface ToolsModuleOptions<Tools = UntypedTools> {
  /** Settings by tool id, or a list of plain JSON objects that each have a `tool_id`. */
  readonly tools?: Readonly<Record<string, ToolSettings>> | readonly object[];
  /** The plans that `submitPlan` can name. Each must give the same steps for the same input. */
  readonly plans?: Readonly<Record<string, (input: never) => Plan<Tools>>>;
}

const PLACE = 'ToolsModule.register';

const optionsSchema = settingsObject({
  tools: option('use a list of settings, or an object of them by tool id', (input) =>
    isObject(input) ? input : undefined,
  ),
  plans: z.record(z.string(), callback<(input: never) => Plan>(), 'use an object with a function per plan'),
});

/** Makes `ToolExecutor` injectable. It is global, and needs `ResilienceModule.forRoot()`. */
@Module({})
export class ToolsModule {
  /** Give it your tools' signatures, as in `register<ShopTools>(…)`, to have the steps of its plans checked. */
  static register<Tools extends ToolSignatures<Tools> = UntypedTools>(
    options: ToolsModuleOptions<NoInfer<Tools>> = {},
  ): DynamicModule {
    const useFactory = (app: FeatureHost | undefined): ToolExecutor => {
      if (!app) throw new ConfigurationError(`${PLACE}: import ResilienceModule.forRoot() too.`);
      addTo(app.runtime.stateOf(ToolCatalogue), options);
      return new ToolExecutor(app);
    };
    const inject = [{ token: FeatureHost, optional: true }];
    return {
      module: ToolsModule,
      global: true,
      providers: [{ provide: ToolExecutor, inject, useFactory }],
      exports: [ToolExecutor],
    };
  }
}

function addTo(catalogue: ToolCatalogue, options: unknown): void {
  const { tools = [], plans = {} } = parseOptions(optionsSchema, options, PLACE);
  for (const [id, settings] of entriesOf(tools))
    addOnce(catalogue.settings, 'tool', id, parseToolSettings(settings, `The tool "${id}"`));
  for (const [id, plan] of Object.entries(plans)) addOnce(catalogue.plans, 'plan', id, plan);
}

function entriesOf(tools: object): (readonly [string, unknown])[] {
  const list: unknown[] | undefined = Array.isArray(tools) ? tools : 'tool_id' in tools ? [tools] : undefined;
  if (!list) return Object.entries(tools);
  return list.map((entry, index) => {
    const { tool_id, toolId, id, ...settings } = (entry ?? {}) as Record<string, unknown>;
    return [parseOptions(name, tool_id ?? toolId ?? id, `${PLACE}: tool_id of tools[${index}]`), settings];
  });
}

function addOnce<Value>(known: Map<string, Value>, noun: string, id: string, value: Value): void {
  if (known.has(id)) throw new ConfigurationError(`${PLACE}: the ${noun} "${id}" is given twice; keep one.`);
  known.set(id, value);
}
