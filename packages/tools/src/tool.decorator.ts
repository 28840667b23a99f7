import { ConfigurationError } from '../../core/src/options/configuration-error.js';
import { overlay, parseOptions } from '../../core/src/options/parse-options.js';
import { name } from '../../core/src/options/values.js';
import type { Blueprint } from '../../core/src/policy/blueprint.js';
import type { Runtime } from '../../core/src/runtime/runtime.js';
import { DEFAULT_ATTEMPT_TIMEOUT_MS, type ParsedTimeout } from '../../core/src/timeout/timeout.options.js';
import { type AsyncMethodDecorator, declare } from '../../nest/src/decorators/declaration.js';
import { ToolCatalogue } from './tool-catalogue.js';
import { type ParsedTool, parseToolSettings, type ToolSettings } from './tool.settings.js';

/** Lets `ToolExecutor` call this method by `id`, with one input. With no settings it has a 30 s timeout and no retry. */
export function Tool(id: string, settings: ToolSettings = {}): AsyncMethodDecorator {
  return declare('Tool', id, (blueprint, runtime) => {
    const toolId = parseOptions(name, id, `@Tool on ${blueprint.operation}`);
    const inline = parseToolSettings(settings, `@Tool "${toolId}"`);
    return asTool(blueprint, runtime, toolId, [ToolCatalogue.of(runtime).settings.get(toolId), inline]);
  });
}

/** The method's other decorators win over `@Tool`'s settings, which win over the module's. */
function asTool(
  blueprint: Blueprint,
  runtime: Runtime,
  id: string,
  layers: readonly (ParsedTool | undefined)[],
): Blueprint {
  const merged = <Kind extends 'retry' | 'circuitBreaker' | 'bulkhead' | 'rateLimit'>(
    kind: Kind,
  ): Blueprint[Kind] => {
    const given = [...layers.map((layer) => layer?.[kind]), blueprint[kind]].filter(
      (each) => each !== undefined,
    );
    return given.length > 0 ? overlay<object>(...given) : undefined;
  };
  const { idempotent, callback, describeArgs } = overlay(...layers);
  const { connect, read, ...limits } = overlay(...layers.map((layer) => layer?.timeout));
  const policy = blueprint.policy ?? id;

  const timeout = overlay<ParsedTimeout>(limits, blueprint.timeout);
  const inherited = overlay(
    runtime.defaults.timeout,
    runtime.policies.get(timeout.name ?? policy)?.timeout,
    timeout,
  );
  // The default limit must not cut short what the other settings allow.
  const allowed = Math.max(
    DEFAULT_ATTEMPT_TIMEOUT_MS,
    inherited.total ?? (connect ?? 0) + (read === Infinity ? 0 : (read ?? 0)),
  );
  const attempt = inherited.attempt ?? (allowed > DEFAULT_ATTEMPT_TIMEOUT_MS ? allowed : undefined);
  if (attempt === Infinity && (inherited.total ?? Infinity) === Infinity) {
    throw new ConfigurationError(
      `@Tool "${id}": every tool needs a timeout; give it a duration in place of false.`,
    );
  }

  return {
    ...blueprint,
    policy,
    idempotent: blueprint.idempotent ?? idempotent,
    describeArgs,
    retry: merged('retry'),
    circuitBreaker: merged('circuitBreaker'),
    bulkhead: merged('bulkhead'),
    rateLimit: merged('rateLimit'),
    timeout: { ...timeout, attempt },
    tool: { id, connect, read, callbackWithinMs: callback?.within },
    placeOf: (kind) =>
      kind === 'fallback' || blueprint[kind] ? blueprint.placeOf(kind) : `${kind} of the tool "${id}"`,
  };
}
