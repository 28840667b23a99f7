import type { Observable } from 'rxjs';
import {
  DEFAULT_ATTEMPT_TIMEOUT_MS,
  type ExtraPolicy,
  type OperationSpec,
  type ParsedTimeout,
  POLICIES,
  type Runtime,
} from '../../../core/src/internal.js';
import { ConfigurationError } from '../../../errors/src/index.js';
import { REQUEST_LIMITS, type RequestLimits } from '../../../http/src/internal.js';
import type { AsyncMethodDecorator } from '../../../nest/src/index.js';
import { declare } from '../../../nest/src/internal.js';
import { name, overlay, parseOptions } from '../../../options/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import { ToolCatalogue, type ToolSpec } from './tool-catalogue.js';
import { type ParsedTool, parseToolSettings, type ToolSettings } from './tool.settings.js';

type AsyncResult = PromiseLike<unknown> | Observable<unknown> | AsyncIterable<unknown>;

/** With a typed schema, the method must accept what the schema gives. */
type ToolDecorator<Input> = unknown extends Input
  ? AsyncMethodDecorator
  : <Method extends (input: Input, ...others: never[]) => AsyncResult>(
      target: object,
      key: string | symbol,
      descriptor: TypedPropertyDescriptor<Method>,
    ) => void;

/** Lets `ToolExecutor` call this method by `id`, with one input. With no settings it has no retry, and a timeout of 30 s, or 15 minutes if queued. */
export function Tool<Input = unknown>(id: string, settings?: ToolSettings<Input>): ToolDecorator<Input>;
export function Tool(id: string, settings: ToolSettings = {}): AsyncMethodDecorator {
  return declare('Tool', id, (spec, runtime) => {
    const toolId = parseOptions(name, id, `@Tool on ${spec.operation}`);
    const inline = parseToolSettings(settings, `@Tool "${toolId}"`);
    return asTool(spec, runtime, toolId, [runtime.stateOf(ToolCatalogue).settings.get(toolId), inline]);
  });
}

/** The method's other decorators win over `@Tool`'s settings, which win over the module's. */
function asTool(
  spec: OperationSpec,
  runtime: Runtime,
  id: string,
  layers: readonly (ParsedTool | undefined)[],
): ToolSpec {
  const { idempotent, callback, describeArgs, description, input } = overlay(...layers);
  const queue = overlay(...layers.map((layer) => layer?.queue));
  const { connect, read: readMs, ...limits } = overlay(...layers.map((layer) => layer?.timeout));
  const policy = spec.policy ?? id;

  const timeout = overlay<ParsedTimeout>(limits, spec.options.timeout?.[0]);
  const inherited = overlay<ParsedTimeout>(
    runtime.defaults.timeout,
    runtime.policies.get(timeout.name ?? policy)?.timeout,
    timeout,
  );
  // The default limit must not cut short what the other settings allow.
  const allowed = Math.max(
    DEFAULT_ATTEMPT_TIMEOUT_MS,
    inherited.total ?? (connect ?? 0) + (readMs === Infinity ? 0 : (readMs ?? 0)),
  );
  const attempt = inherited.attempt ?? (allowed > DEFAULT_ATTEMPT_TIMEOUT_MS ? allowed : undefined);
  if (attempt === Infinity && (inherited.total ?? Infinity) === Infinity) {
    throw new ConfigurationError(
      `@Tool "${id}": every tool needs a timeout; give it a duration in place of false.`,
    );
  }

  return {
    ...spec,
    policy,
    idempotent: spec.idempotent ?? idempotent,
    describeArgs,
    options: { ...withSettings(spec, layers), timeout: [{ ...timeout, attempt } as ParsedTimeout] },
    extraPolicies: [...(spec.extraPolicies ?? []), toolPolicy(id, { connect, read: readMs })],
    isSupervised: true,
    tool: { id, description, input, callbackWithinMs: callback?.within, queue },
    placeOf: (kind) => (spec.options[kind]?.length ? spec.placeOf(kind) : `${kind} of the tool "${id}"`),
  };
}

function withSettings(
  { options }: OperationSpec,
  layers: readonly (ParsedTool | undefined)[],
): OperationSpec['options'] {
  const merged = POLICIES.map(({ name: policy }) => {
    const [first, ...others] = options[policy] ?? [];
    const given = [...layers.map((layer) => read(layer, policy) as object | undefined), first].filter(
      (each) => each !== undefined,
    );
    return [policy, given.length > 0 ? [overlay(...given), ...others] : []] as const;
  });
  return Object.fromEntries(merged);
}

/** Gives the tool's limits to every `createFetch` below it, and lets a fault be aimed at its id. */
function toolPolicy(id: string, limits: RequestLimits): ExtraPolicy {
  return {
    name: 'tool',
    side: 'outside',
    neighbour: 'fallback',
    build: () => ({
      names: [id],
      interceptors: [
        {
          intercept(attempt, next) {
            attempt.leaveNote(REQUEST_LIMITS, limits);
            return next(attempt);
          },
        },
      ],
    }),
  };
}
