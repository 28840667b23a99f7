import {
  buildOperation,
  keepRevised,
  type Operation,
  type Owner,
  type Runtime,
} from '../../../core/src/internal.js';
import type { GuardedMethod } from './guarded-method.js';
import { specOf } from './method-spec.js';
import { checkPolicyNames, warnIfUnbound } from './policy-names.js';

/** The operations of one provider. Every instance of a scoped provider has the same ones. */
export class Binding implements Owner {
  constructor(
    private readonly runtime: Runtime,
    /** The instance, or the prototype of a scoped provider. */
    readonly subject: object,
    private readonly belongsToApp: boolean,
    readonly instance = subject,
    readonly keeper = subject,
    private readonly operations = new Map<GuardedMethod, Operation>(),
  ) {}

  operationOf(method: GuardedMethod): Operation {
    return this.operations.get(method) ?? this.build(method);
  }

  /** The same operations, for an instance that must not be answered with another's results. */
  ownedBy({ instance, keeper }: Owner): Binding {
    return new Binding(this.runtime, this.subject, this.belongsToApp, instance, keeper, this.operations);
  }

  private build(method: GuardedMethod): Operation {
    const spec = specOf(method, this.subject, this.runtime);
    if (this.belongsToApp) checkPolicyNames(spec, this.runtime);
    else warnIfUnbound(spec, method);

    const operation = buildOperation(
      this.runtime,
      method.declarations.reduce((plain, { amend }) => amend?.(plain, this.runtime) ?? plain, spec),
    );
    this.operations.set(method, keepRevised(operation));
    return operation;
  }
}
