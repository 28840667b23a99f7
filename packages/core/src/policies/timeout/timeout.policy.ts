import { formatDuration } from '../../../../platform/src/internal.js';
import type { BuildContext, PolicyDefinition, StageAudit } from '../../operation/policy-definition.js';
import { StreamTimeoutInterceptor } from './stream-timeout.interceptor.js';
import { AttemptTimeoutInterceptor, TotalTimeoutInterceptor } from './timeout.interceptor.js';
import {
  DEFAULT_ATTEMPT_TIMEOUT_MS,
  namedTimeoutSchema,
  type ParsedTimeout,
  type TimeLimits,
  timeoutSchema,
} from './timeout.options.js';

const MISSING = 'It has no timeout, so a hung dependency holds its caller for ever. Add @Timeout.';

/** The limit for one run of the method. It is innermost, so that no wait counts towards it. */
export const timeoutPolicy: PolicyDefinition<ParsedTimeout> = {
  name: 'timeout',
  order: 700,
  decorator: { name: 'Timeout', schema: namedTimeoutSchema },
  namedSchema: timeoutSchema,

  build(context) {
    const limits = timeLimitsOf(context);
    const { attempt, total, idle, stream, label } = limits;
    return {
      interceptors: [
        ...(Math.min(idle, stream) === Infinity ? [] : [new StreamTimeoutInterceptor(limits)]),
        ...(attempt === Infinity ? [] : [new AttemptTimeoutInterceptor(limits)]),
      ],
      names: [label],
      timeLimitMs: attempt,
      settings: { timeout: { attempt, total } },
    };
  },
};

/** The limit for all attempts together. It reads the same options. */
export const totalTimeoutPolicy: PolicyDefinition<ParsedTimeout> = {
  name: 'totalTimeout',
  order: 200,
  optionsOf: 'timeout',

  build(context) {
    const limits = timeLimitsOf(context);
    return {
      interceptors: limits.total === Infinity ? [] : [new TotalTimeoutInterceptor(limits)],
      audit: auditOf(limits),
    };
  },
};

const NO_LIMITS = { attempt: Infinity, total: Infinity, idle: Infinity, stream: Infinity };

function timeLimitsOf(context: BuildContext<ParsedTimeout>): TimeLimits {
  const { runtime, spec, isOn, written, dependencyPolicyNames } = context;
  const names = dependencyPolicyNames.filter((name) => name !== undefined);
  const borrowedName = names.find((name) => runtime.policies.get(name)?.timeout) ?? names[0];
  const name = written[0]?.name ?? spec.policy ?? borrowedName;
  const { label, options } = context.resolve({ ...written[0], name });
  const callsDependency = dependencyPolicyNames.length > 0;
  const hasFallback = Boolean(spec.options.fallback?.length);
  if (!callsDependency && !isOn)
    return { label, ...NO_LIMITS, isDefault: false, hasFallback, needsClient: false };

  const isDefault = options.attempt === undefined && (callsDependency || options.total === undefined);
  const attempt = isDefault ? DEFAULT_ATTEMPT_TIMEOUT_MS : (options.attempt ?? Infinity);
  const isAskedFor = spec.isSupervised === true || (isOn && options.total === undefined);
  const { total = Infinity, idle = Infinity, stream = Infinity } = options;
  const needsClient = isDefault && !isAskedFor;
  return { label, attempt, total, idle, stream, isDefault, hasFallback, needsClient };
}

function auditOf({ attempt, total, idle, stream, needsClient }: TimeLimits): StageAudit {
  const set = Object.entries({ attempt, total, idle, stream }).filter(([, ms]) => ms !== Infinity);
  const conditionOf = (scope: string): string =>
    needsClient && scope === 'attempt' ? ' while a client waits' : '';
  return {
    title: 'Timeout',
    summary: set.map(([scope, ms]) => `${scope} ${formatDuration(ms)}${conditionOf(scope)}`).join(', '),
    problems: () => ({ timeout: set.length === 0 && MISSING }),
  };
}
