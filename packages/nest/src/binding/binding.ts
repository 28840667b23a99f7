import type { Operation } from '../../../core/src/call/operation.js';
import { buildOperation } from '../../../core/src/policy/build-operation.js';
import type { Runtime } from '../../../core/src/runtime/runtime.js';
import type { GuardedMethod } from './guarded-method.js';
import { blueprintOf } from './method-blueprint.js';
import { checkPolicyNames, warnIfUnbound } from './policy-names.js';

/** The operations of one provider. Every instance of a scoped provider has the same binding. */
export class Binding {
  private readonly operations = new Map<GuardedMethod, Operation>();

  constructor(
    private readonly runtime: Runtime,
    /** The instance, or the prototype of a scoped provider. */
    readonly subject: object,
    private readonly belongsToApp: boolean,
  ) {}

  operationOf(method: GuardedMethod): Operation {
    return this.operations.get(method) ?? this.build(method);
  }

  private build(method: GuardedMethod): Operation {
    const blueprint = blueprintOf(method, this.subject, this.runtime);
    if (this.belongsToApp) checkPolicyNames(blueprint, this.runtime);
    else warnIfUnbound(blueprint, method);

    const operation = buildOperation(
      this.runtime,
      method.declarations.reduce((plain, { amend }) => amend?.(plain, this.runtime) ?? plain, blueprint),
    );
    this.operations.set(method, operation);
    return operation;
  }
}
