import fc from 'fast-check';

const MAX_DEPTH = 2;
const HTTP_FAULTS = ['refused', 'reset', 'answer lost', '429', '503', '503 when done'];
const SQL_FAULTS = ['refused', 'reset', 'answer lost'];

const weighted = (...choices) =>
  fc.oneof(...choices.filter(([weight]) => weight).map(([weight, arbitrary]) => ({ weight, arbitrary })));
const record = (fields) => fc.record(fields, { noNullPrototype: true });
const step = (kind, fields) => record({ kind: fc.constant(kind), ...fields });

/** A fault strikes the first one or two times that its step is tried. */
const faultOf = (kinds, chance) =>
  weighted(
    [10 - chance, fc.constant(undefined)],
    [chance, record({ kind: fc.constantFrom(...kinds), times: fc.constantFrom(1, 1, 2) })],
  );

function inputOrOutput({ inTransaction }) {
  // A stalled transaction would keep its connection from the other programs.
  const http = inTransaction ? HTTP_FAULTS : [...HTTP_FAULTS, 'stall'];
  return weighted(
    [3, step('GET', { fault: faultOf(http, 5) })],
    [3, step('SELECT', { fault: faultOf(SQL_FAULTS, 5) })],
    [2, step('POST', { fault: faultOf(http, 4) })],
    [2, step('INSERT', { fault: faultOf(SQL_FAULTS, 4) })],
  );
}

function stepsAt(depth, place) {
  const inner = (change) => stepsAt(depth + 1, { ...place, ...change });
  const branches = (kinds, change) =>
    record({
      kind: fc.constantFrom(...kinds),
      branches: fc.array(inner(change), { minLength: 2, maxLength: 3 }),
    });
  const choices = [
    [12, inputOrOutput(place)],
    [2, step('change', { how: fc.constantFrom('delete', 'shift', 'increment') })],
  ];
  // The manual states that a retry starts again what a method queued in its process and never awaited.
  if (!place.isAbandoned)
    choices.push(
      [place.inBranch ? 4 : 1, step('after a pause', { steps: fc.tuple(inputOrOutput(place)) })],
      [place.inBranch ? 4 : 1, step('queue', { steps: fc.tuple(inputOrOutput(place)) })],
    );
  if (depth < MAX_DEPTH && !place.isNested)
    choices.push([2, step('call', { steps: inner({ isNested: true }) })]);
  if (depth < MAX_DEPTH && !place.inTransaction)
    choices.push(
      [
        3,
        step('transaction', {
          steps: inner({ inTransaction: true }),
          fault: faultOf(SQL_FAULTS.slice(1), 3),
        }),
      ],
      [5, branches(['all', 'all', 'allSettled'], { inBranch: true })],
      [1, branches(['race', 'any'], { isAbandoned: true })],
      [2, step('background', { steps: inner({ isAbandoned: true }) })],
      [1, step('try', { steps: inner() })],
    );
  return fc.array(weighted(...choices), { minLength: 1, maxLength: depth ? 2 : 4 });
}

const STEPS = stepsAt(0, {});

/** Seeds take these in turn, so that every 50 have each. */
const CALLERS = Object.entries({
  awaits: 34,
  'is the GET handler': 6,
  'does not await': 6,
  'does not await after an outage': 2,
  'awaits after an outage': 1,
  'awaits a crowd': 1,
}).flatMap(([caller, count]) => Array(count).fill(caller));

export const programOf = (seed) => ({
  seed,
  caller: CALLERS[seed % CALLERS.length],
  steps: fc.sample(STEPS, { seed, numRuns: 1, unbiased: true })[0],
});

/** The lists of steps that a step holds. */
export const partsOf = ({ steps, branches }) => branches ?? (steps ? [steps] : []);

export const everyStepOf = (steps) => steps.flatMap((each) => [each, ...partsOf(each).flatMap(everyStepOf)]);

/** A copy in which each step has a number. */
export function numbered(program) {
  const copy = JSON.parse(JSON.stringify(program));
  everyStepOf(copy.steps).forEach((each, id) => (each.id = id));
  return copy;
}

function smallerSteps(steps) {
  return steps.flatMap((each, at) => {
    const { fault, branches, steps: inner } = each;
    const changed = [
      ...(fault ? [{ fault: undefined }] : []),
      ...(inner ? smallerSteps(inner).map((smaller) => ({ steps: smaller })) : []),
      ...(branches ?? []).flatMap((branch, index) => [
        ...(branches.length > 2 ? [{ branches: branches.toSpliced(index, 1) }] : []),
        ...smallerSteps(branch).map((smaller) => ({ branches: branches.with(index, smaller) })),
      ]),
    ];
    const replacements = [[], ...partsOf(each), ...changed.map((change) => [{ ...each, ...change }])];
    return replacements.map((replacement) => steps.toSpliced(at, 1, ...replacement));
  });
}

/** Every program that is one removal away, the shortest first. */
export const smallerFormsOf = (program) =>
  [
    ...(program.caller === 'awaits' ? [] : [{ ...program, caller: 'awaits' }]),
    ...smallerSteps(program.steps).map((steps) => ({ ...program, steps })),
  ].toSorted((a, b) => JSON.stringify(a).length - JSON.stringify(b).length);

function sourceOfStep(each) {
  const parts = partsOf(each).map((steps) => `{ ${steps.map(sourceOfStep).join('; ')} }`);
  const fault = each.fault && `<${each.fault.kind} x${each.fault.times}>`;
  return [each.kind, each.how, ...parts, fault].filter(Boolean).join(' ');
}

export const sourceOf = ({ caller, steps }) => `the caller ${caller}: ${steps.map(sourceOfStep).join('; ')}`;
