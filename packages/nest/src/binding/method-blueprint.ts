import { z } from 'zod';
import { namedBulkheadSchema } from '../../../core/src/bulkhead/bulkhead.options.js';
import { namedCircuitBreakerSchema } from '../../../core/src/circuit-breaker/circuit-breaker.options.js';
import { fallbackSchema } from '../../../core/src/fallback/fallback.options.js';
import { ConfigurationError } from '../../../core/src/options/configuration-error.js';
import { parseOptions, settingsWith } from '../../../core/src/options/parse-options.js';
import { boolean, name } from '../../../core/src/options/values.js';
import { type Blueprint, isSwitchedOn } from '../../../core/src/policy/blueprint.js';
import { namedRateLimitSchema } from '../../../core/src/rate-limit/rate-limit.options.js';
import { namedRetrySchema } from '../../../core/src/retry/retry.options.js';
import type { Runtime } from '../../../core/src/runtime/runtime.js';
import { namedTimeoutSchema } from '../../../core/src/timeout/timeout.options.js';
import type { Declaration } from '../decorators/declaration.js';
import { classNameOf } from './class-name.js';
import type { GuardedMethod } from './guarded-method.js';
import { answersByItself, isReadRoute, isRoute } from './route-metadata.js';

const DECORATOR_OF = {
  retry: 'Retry',
  timeout: 'Timeout',
  circuitBreaker: 'CircuitBreaker',
  bulkhead: 'Bulkhead',
  rateLimit: 'RateLimit',
  fallback: 'Fallback',
} as const;

const resilientSchema = settingsWith({ name }, { idempotent: boolean });

/** Reads and checks a method's decorators, for one provider. */
export function blueprintOf(method: GuardedMethod, subject: object, runtime: Runtime): Blueprint {
  const operation = `${classNameOf(subject)}.${String(method.key)}`;
  const used = (decorator: Declaration['decorator']): Declaration[] =>
    method.declarations.filter((declaration) => declaration.decorator === decorator);
  const parseAll = <Parsed>(decorator: Declaration['decorator'], schema: z.ZodType<Parsed>): Parsed[] =>
    used(decorator).map(({ options }) => parseOptions(schema, options, `@${decorator} on ${operation}`));
  const parseOne = <Parsed>(
    decorator: Declaration['decorator'],
    schema: z.ZodType<Parsed>,
  ): Parsed | undefined => {
    if (used(decorator).length <= 1) return parseAll(decorator, schema)[0];
    throw new ConfigurationError(`@${decorator} on ${operation}: it is used more than once; keep one.`);
  };

  const resilient = parseOne('Resilient', resilientSchema);
  parseOne('Tool', z.unknown());
  const retry = parseOne('Retry', namedRetrySchema);
  const [rateLimit, ...furtherRateLimits] = parseAll('RateLimit', namedRateLimitSchema);
  if (rateLimit && isRoute(method)) {
    throw new ConfigurationError(
      `@RateLimit on ${operation}: by is missing; on a route, use "ip", "user", "endpoint" or a function of the request.`,
    );
  }
  const blueprint: Blueprint = {
    rateLimit,
    furtherRateLimits,
    operation,
    policy: resilient?.name,
    idempotent: retry?.idempotent ?? resilient?.idempotent ?? (isReadRoute(method) || undefined),
    retry,
    timeout: parseOne('Timeout', namedTimeoutSchema),
    circuitBreaker: parseOne('CircuitBreaker', namedCircuitBreakerSchema),
    bulkhead: parseOne('Bulkhead', namedBulkheadSchema),
    fallbacks: parseAll('Fallback', fallbackSchema),
    placeOf(kind) {
      const decorator = resilient && used(DECORATOR_OF[kind]).length === 0 ? 'Resilient' : DECORATOR_OF[kind];
      return `@${decorator} on ${operation}`;
    },
  };
  checkFallbackMethods(blueprint, method, subject);
  if (answersByItself(method)) refuseSecondAnswer(blueprint, runtime);
  return blueprint;
}

function checkFallbackMethods(blueprint: Blueprint, guarded: GuardedMethod, subject: object): void {
  for (const { method } of blueprint.fallbacks ?? []) {
    if (method === undefined) continue;
    const place = blueprint.placeOf('fallback');
    if (method === guarded.key)
      throw new ConfigurationError(`${place}: it names the method itself; name another.`);
    if (typeof Reflect.get(subject, method) === 'function') continue;
    throw new ConfigurationError(
      `${place}: ${classNameOf(subject)} has no method "${method}"; add ${method}(error, ...args) or correct the name.`,
    );
  }
}

// A retry would run after the send, and a fallback's result would never be sent.
function refuseSecondAnswer(blueprint: Blueprint, runtime: Runtime): void {
  const kind = blueprint.fallbacks?.length
    ? 'fallback'
    : isSwitchedOn(runtime, blueprint, 'retry') && 'retry';
  if (!kind) return;
  throw new ConfigurationError(
    `${blueprint.placeOf(kind)}: a handler with @Res() or @Next() sends its own answer, so it cannot have a ${kind}; ` +
      'use @Res({ passthrough: true }), or move the decorator to the service method.',
  );
}
