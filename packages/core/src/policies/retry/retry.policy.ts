import { overlay } from '../../../../options/src/internal.js';
import { keyOf } from '../../call/key-of.js';
import type { PolicyDefinition } from '../../operation/policy-definition.js';
import { Retries } from './retries.js';
import { RetryRules } from './retry-rules.js';
import { auditRetry } from './retry.audit.js';
import { RetryInterceptor } from './retry.interceptor.js';
import {
  budgetSettings,
  namedRetrySchema,
  type ParsedRetry,
  retrySchema,
  retrySettings,
} from './retry.options.js';

export const retryPolicy: PolicyDefinition<ParsedRetry> = {
  name: 'retry',
  order: 300,
  decorator: { name: 'Retry', schema: namedRetrySchema },
  namedSchema: retrySchema,
  callsDependency: true,
  mayRepeatOrReplace: true,
  state: Retries,

  build(context) {
    if (!context.isOn) return { audit: auditRetry(undefined) };
    const resolved = context.resolve();
    const { options, label, place } = resolved;
    const settings = retrySettings(options, place);
    const retries = context.runtime.stateOf(Retries);
    const budget = retries.budgets.obtain(resolved, budgetSettings(options));
    const retry = {
      ...settings,
      name: label,
      budget: resolved.revision ? budgetSettings(options) : budget.settings,
      hasRetryOn: options.retryOn !== undefined,
    };
    const { idempotencyKey } = options;
    return {
      interceptors: [
        new RetryInterceptor(new RetryRules(label, settings, budget, retries, overlay(...context.written))),
      ],
      names: [label],
      settings: { retry },
      audit: auditRetry(retry),
      idempotencyKeyOf: idempotencyKey && ((call) => keyOf(call, idempotencyKey)),
    };
  },
};
