import * as z from 'zod/mini';
import { ConfigurationError } from '../../../core/src/index.js';
import { isSwitchedOn, type OperationSpec, POLICIES, type Runtime } from '../../../core/src/internal.js';
import { boolean, name, parseOptions, settingsWith } from '../../../options/src/internal.js';
import { firstFound, read, readText } from '../../../platform/src/internal.js';
import { answersByItself, isReadRoute, isRoute } from '../compat/route-metadata.js';
import { classNameOf } from './class-name.js';
import type { Declaration } from './declaration.js';
import type { GuardedMethod } from './guarded-method.js';
import { isStreamMethod } from './invoker.js';

const METHOD_ONLY_OPTIONS = ['idempotent', 'idempotencyKey'];

const resilientSchema = settingsWith({ name }, { idempotent: boolean });

/** Reads and checks the decorators that stand in one place. */
function parseDeclarations(declarations: readonly Declaration[], operation: string): OperationSpec {
  const parse = <Parsed>(decorator: string, schema: z.ZodMiniType<Parsed>, isStackable = false): Parsed[] => {
    const used = declarations.filter((declaration) => declaration.decorator === decorator);
    const place = `@${decorator} on ${operation}`;
    if (used.length > 1 && !isStackable)
      throw new ConfigurationError(`${place}: it is used more than once; keep one.`);
    return used.map(({ options }) => parseOptions(schema, options, place));
  };

  const [resilient] = parse('Resilient', resilientSchema);
  for (const { decorator, amend } of declarations) if (amend) parse(decorator, z.unknown());
  const options = Object.fromEntries(
    POLICIES.map(({ name, decorator }) => [
      name,
      decorator ? parse(decorator.name, decorator.schema, decorator.isStackable) : [],
    ]),
  );
  const saidIdempotent = firstFound(
    Object.values(options).flat(),
    (each) => read(each, 'idempotent') as boolean | undefined,
  );
  return {
    operation,
    options,
    policy: resilient?.name,
    idempotent: saidIdempotent ?? resilient?.idempotent,
    placeOf(policy) {
      const own = POLICIES.find(({ name }) => name === policy)?.decorator?.name;
      return `@${resilient && !options[policy]?.length ? 'Resilient' : own} on ${operation}`;
    },
  };
}

/** Reads and checks the decorators on a provider's class. */
export function classSpecOf(declarations: readonly Declaration[], subject: object): OperationSpec {
  const className = classNameOf(subject);
  for (const { decorator, options } of declarations) {
    const option = METHOD_ONLY_OPTIONS.find((each) => read(options, each) !== undefined);
    if (option) {
      throw new ConfigurationError(
        `@${decorator} on ${className}: ${option} is about one method, so a class cannot have it; ` +
          `put @Retry({ ${option}: … }) on the methods that it holds for.`,
      );
    }
  }
  return parseDeclarations(declarations, className);
}

/** Reads and checks a method's decorators, for one provider. */
export function specOf(method: GuardedMethod, subject: object, runtime: Runtime): OperationSpec {
  const written = parseDeclarations(method.declarations, `${classNameOf(subject)}.${String(method.key)}`);
  const { operation, options, idempotent } = written;
  const isIdempotenceGuessed = idempotent === undefined && isReadRoute(method);
  const spec: OperationSpec = {
    ...written,
    isStream: isStreamMethod(method),
    idempotent: isIdempotenceGuessed || idempotent,
    isIdempotenceGuessed,
  };

  if (options.rateLimit?.length && isRoute(method)) {
    throw new ConfigurationError(
      `@RateLimit on ${operation}: by is missing; on a route, use "ip", "user", "endpoint" or a function of the request.`,
    );
  }
  checkFallbackMethods(spec, method, subject);
  if (answersByItself(method)) refuseSecondAnswer(spec, runtime);
  return spec;
}

function checkFallbackMethods(spec: OperationSpec, guarded: GuardedMethod, subject: object): void {
  for (const method of (spec.options.fallback ?? []).flatMap((each) => readText(each, 'method') ?? [])) {
    const place = spec.placeOf('fallback');
    if (method === guarded.key)
      throw new ConfigurationError(`${place}: it names the method itself; name another.`);
    if (typeof Reflect.get(subject, method) === 'function') continue;
    throw new ConfigurationError(
      `${place}: ${classNameOf(subject)} has no method "${method}"; add ${method}(error, ...args) or correct the name.`,
    );
  }
}

// A retry would run after the send, and a fallback's result would never be sent.
function refuseSecondAnswer(spec: OperationSpec, runtime: Runtime): void {
  const policy = POLICIES.findLast(
    ({ name, mayRepeatOrReplace }) => mayRepeatOrReplace && isSwitchedOn(runtime, spec, name),
  )?.name;
  if (!policy) return;
  throw new ConfigurationError(
    `${spec.placeOf(policy)}: a handler with @Res() or @Next() sends its own answer, so it cannot have a ${policy}; ` +
      'use @Res({ passthrough: true }), or move the decorator to the service method.',
  );
}
