import { createHash } from 'node:crypto';
import { ConfigurationError, type InlinePolicyOptions } from '../../../core/src/index.js';
import {
  buildOperation,
  inlineSpec,
  keepRevised,
  type Operation,
  type OperationSpec,
  type Runtime,
} from '../../../core/src/internal.js';
import { read } from '../../../platform/src/internal.js';
import { requirePolicy } from './policy-names.js';

const PLACE = 'ResilienceService.execute';

/** The operations behind `ResilienceService.execute`. */
export class FunctionOperations {
  /** Two per configured policy: idempotent or not. */
  private readonly byName = new Map<string, Operation>();
  /** The configured names that inline options have used. The first use of each speaks for the rest. */
  private readonly inlineNames = new Set<string>();
  private byOptions = new WeakMap<
    object,
    { readonly spec: OperationSpec; readonly operations: Map<boolean, Operation> }
  >();

  constructor(private readonly runtime: Runtime) {}

  named(name: string, idempotent: boolean): Operation {
    const key = `${idempotent} ${name}`;
    let operation = this.byName.get(key);
    if (!operation) {
      requirePolicy(this.runtime, name, PLACE);
      operation = buildOperation(this.runtime, {
        operation: name,
        policy: name,
        idempotent,
        options: {},
        adoptsState: true,
        placeOf: (kind) => `policies.${name}.${kind}`,
      });
      this.byName.set(key, keepRevised(operation));
    }
    return operation;
  }

  inline(
    options: InlinePolicyOptions<unknown>,
    idempotent: boolean | undefined,
    callSite: () => string,
  ): Operation {
    if (!this.byOptions.has(options))
      this.byOptions.set(options, { spec: specAt(options, callSite), operations: new Map() });
    const { spec, operations } = this.byOptions.get(options)!;
    const isIdempotent = idempotent ?? spec.idempotent === true;
    if (!operations.has(isIdempotent))
      operations.set(isIdempotent, buildOperation(this.runtime, { ...spec, idempotent: isIdempotent }));
    const operation = operations.get(isIdempotent)!;
    if (this.runtime.policies.has(operation.policy) && !this.inlineNames.has(operation.policy))
      this.inlineNames.add(keepRevised(operation).policy);
    return operation;
  }

  /** There may be one for each call, so they are built anew and not revised. */
  forgetInline(): void {
    this.byOptions = new WeakMap();
  }
}

function specAt(options: InlinePolicyOptions<unknown>, callSite: () => string): OperationSpec {
  const spec = inlineSpec(options, PLACE);
  if (read(options, 'fallback', 'stale')) {
    throw new ConfigurationError(
      `${PLACE}: fallback.stale needs a lasting place for its results; use @Fallback on a method, or createPolicy.`,
    );
  }
  if (spec.policy !== undefined) return spec;

  // Options written at the call are a new object each time. Without a lasting name their breaker would never open.
  const { circuitBreaker, bulkhead, rateLimit } = spec.options;
  const site = JSON.stringify([circuitBreaker, bulkhead, rateLimit, callSite()]);
  const name = `execute#${createHash('sha256').update(site).digest('hex').slice(0, 8)}`;
  return { ...spec, policy: name, operation: name };
}
