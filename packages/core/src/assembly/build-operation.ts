import { ConfigurationError } from '../../../errors/src/index.js';
import type { DescribeArgs } from '../../../errors/src/internal.js';
import { nearestName, overlay } from '../../../options/src/internal.js';
import { firstFound } from '../../../platform/src/internal.js';
import type { ExtraPolicy, OperationSpec } from '../operation/operation-spec.js';
import { Operation } from '../operation/operation.js';
import type { BuildContext, Stage } from '../operation/policy-definition.js';
import { Revisables, type Revision } from '../runtime/revision.js';
import type { Runtime } from '../runtime/runtime.js';
import { type EffectiveSettings, POLICIES } from './policy-list.js';

type Stages = Operation['stages'];

interface Slot {
  readonly name: string;
  /** It reads named settings, so it is built again when they change. */
  readonly isRevisable?: boolean;
  build(outer: readonly Stage[], revision: Revision | undefined): Stage;
}

const BY_ORDER = POLICIES.toSorted((a, b) => a.order - b.order);
const BY_NAMING = POLICIES.toSorted((a, b) => Number(b.namesOperation ?? 0) - Number(a.namesOperation ?? 0));

/** Builds the pipeline. Its order is that of the definitions, however the decorators are stacked. */
export function buildOperation(runtime: Runtime, spec: OperationSpec): Operation {
  const stages = stagesOf(runtime, spec);
  const name = policyNameOf(spec);
  const configured = name === undefined ? undefined : runtime.policies.get(name);
  const describeArgs = spec.describeArgs ?? configured?.describeArgs ?? runtime.defaults.describeArgs;
  return new Operation(runtime, spec, stages, {
    policy: name ?? spec.classPolicies?.label ?? spec.operation,
    describeArgs: describeArgs as DescribeArgs | undefined,
  });
}

/** Keeps an operation in step with `configure`, for as long as the app runs. */
export function keepRevised(operation: Operation): Operation {
  const { runtime, spec } = operation;
  runtime.stateOf(Revisables).add({
    adopts: spec.adoptsState === true,
    prepare(revision) {
      const stages = stagesOf(runtime, spec, revision, operation.stages);
      revision.commits.push(() => operation.link(stages));
    },
  });
  return operation;
}

function stagesOf(runtime: Runtime, spec: OperationSpec, revision?: Revision, earlier?: Stages): Stages {
  const stages = new Map<string, Stage>();
  for (const slot of slotsOf(runtime, spec)) {
    const kept = slot.isRevisable ? undefined : earlier?.get(slot.name);
    stages.set(slot.name, kept ?? slot.build([...stages.values()], revision));
  }
  return stages;
}

/** The name that an operation goes by in events and metrics. */
export function policyNameOf({ policy, options }: OperationSpec): string | undefined {
  return policy ?? firstFound(BY_NAMING, ({ name }) => options[name]?.[0]?.name);
}

export function isSwitchedOn(runtime: Runtime, spec: OperationSpec, name: string): boolean {
  const { policy, options, classPolicies } = spec;
  if (classPolicies?.switchedOff.includes(name)) return false;
  const configured = policy === undefined ? undefined : runtime.policies.get(policy);
  return (options[name]?.[0] ?? configured?.[name]) !== undefined;
}

export function effectiveSettingsOf({ stages }: Operation): EffectiveSettings {
  return Object.assign({}, ...[...stages.values()].map(({ settings }) => settings)) as EffectiveSettings;
}

function slotsOf(runtime: Runtime, spec: OperationSpec): Slot[] {
  const slots = BY_ORDER.map((definition): Slot => ({
    name: definition.name,
    isRevisable: definition.namedSchema !== undefined || definition.decorator === undefined,
    build: (outer, revision) =>
      definition.build(contextOf(runtime, spec, definition.optionsOf ?? definition.name, outer, revision)),
  }));

  // One may stand next to another of its kind, so each is placed once its neighbour is.
  const unplaced = new Set(spec.extraPolicies);
  const lastInside = new Map<string, string>();
  const indexOf = (name: string): number => slots.findIndex((slot) => slot.name === name);
  while (unplaced.size > 0) {
    const extra = [...unplaced].find(({ neighbour }) => indexOf(neighbour) >= 0);
    if (!extra) throw unknownNeighbour([...unplaced][0]!, slots, spec);
    const { name, side, neighbour } = extra;
    if (indexOf(name) >= 0)
      throw new ConfigurationError(
        `${spec.operation}: it has two policies named "${name}"; keep one, or rename it.`,
      );
    // Of several at one place, the topmost is outermost.
    const index =
      side === 'outside' ? indexOf(neighbour) : indexOf(lastInside.get(neighbour) ?? neighbour) + 1;
    if (side === 'inside') lastInside.set(neighbour, name);
    slots.splice(index, 0, extra);
    unplaced.delete(extra);
  }
  return slots;
}

function unknownNeighbour(
  { name, side, neighbour }: ExtraPolicy,
  slots: readonly Slot[],
  spec: OperationSpec,
): Error {
  const names = slots.map((slot) => slot.name);
  const nearest = nearestName(neighbour, names);
  const fix = nearest
    ? `use "${nearest}"`
    : `use one of ${names.join(', ')}, or add that policy to the method`;
  return new ConfigurationError(
    `The policy "${name}" on ${spec.operation}: ${side} is "${neighbour}"; ${fix}.`,
  );
}

function contextOf(
  runtime: Runtime,
  spec: OperationSpec,
  kind: string,
  outer: readonly Stage[],
  revision: Revision | undefined,
): BuildContext<object> {
  const written = spec.options[kind] ?? [];
  return {
    runtime,
    spec,
    outer,
    written,
    isOn: isSwitchedOn(runtime, spec, kind),
    dependencyPolicyNames: BY_ORDER.filter(
      ({ callsDependency, name }) => callsDependency && isSwitchedOn(runtime, spec, name),
    )
      .map(({ name }) => spec.options[name]?.[0]?.name)
      .toReversed(),
    resolve(given = written[0]) {
      const name = given?.name ?? spec.policy;
      const configured = name === undefined ? undefined : runtime.policies.get(name);
      const owner = given?.name === undefined ? spec.classPolicies?.stateOwners.get(kind) : undefined;
      return {
        name: owner ? undefined : name,
        label: owner?.label ?? name ?? spec.operation,
        place: spec.placeOf(kind),
        adopts: spec.adoptsState === true,
        identity: owner?.identity ?? given ?? spec,
        revision,
        options: overlay<object>(runtime.defaults[kind], configured?.[kind], given),
      };
    },
  };
}
