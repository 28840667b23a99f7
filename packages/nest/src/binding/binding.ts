import {
  buildOperation,
  keepRevised,
  type Operation,
  type OperationSpec,
  type Owner,
  type Runtime,
} from '../../../core/src/internal.js';
import { ClassCoverage } from './class-coverage.js';
import { withClassPolicies } from './class-spec.js';
import type { GuardedMethod } from './guarded-method.js';
import { classSpecOf, specOf } from './method-spec.js';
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
    private readonly coverage = new ClassCoverage(subject),
  ) {}

  /** Whether the decorators on the provider's class apply to this method. */
  covers(method: GuardedMethod): boolean {
    return this.coverage.methods.has(method);
  }

  operationOf(method: GuardedMethod): Operation {
    return this.operations.get(method) ?? this.build(method);
  }

  /** The same operations, for an instance that must not be answered with another's results. */
  ownedBy({ instance, keeper }: Owner): Binding {
    const { runtime, subject, belongsToApp, operations, coverage } = this;
    return new Binding(runtime, subject, belongsToApp, instance, keeper, operations, coverage);
  }

  private build(method: GuardedMethod): Operation {
    const { runtime, subject } = this;
    const check = (spec: OperationSpec): void =>
      this.belongsToApp ? checkPolicyNames(spec, runtime) : warnIfUnbound(spec, method);
    const amend = (spec: OperationSpec): OperationSpec =>
      method.declarations.reduce((plain, declaration) => declaration.amend?.(plain, runtime) ?? plain, spec);

    const own = specOf(method, subject, runtime);
    check(own);
    const ofClass = this.covers(method) ? classSpecOf(this.coverage.declarations, subject) : undefined;
    if (ofClass) check(ofClass);
    const spec = ofClass ? withClassPolicies(own, ofClass, { method, subject, runtime, amend }) : amend(own);
    const operation = buildOperation(runtime, spec);
    this.operations.set(method, keepRevised(operation));
    return operation;
  }
}
