import { everyStepOf, smallerFormsOf, sourceOf } from './programs.mjs';
import { runAll } from './run.mjs';

const MAX_SHRINK_MS = 120_000;

const withFaults = (programs) => programs.map((program) => ({ program, hasFaults: true }));

/** What is left of a list once each item of the other has been taken from it once. */
function beyond(effects, others) {
  const left = [...effects];
  for (const other of others) if (left.includes(other)) left.splice(left.indexOf(other), 1);
  return left;
}

/** A timeout or an open circuit is a decorator's job. */
const invitesRefusal = ({ caller, steps }) =>
  caller.endsWith('after an outage') || everyStepOf(steps).some(({ fault }) => fault?.kind === 'stall');

const RULES = {
  'did more than a run with no fault': ({ faultless }, run) =>
    beyond(run.effects, faultless.effects).length > 0,
  'did less than the plain run, and did not say that it failed': ({ program, plain }, run) =>
    !run.saidItFailed &&
    !(run.nestedCallSaidItFailed && invitesRefusal(program)) &&
    beyond(plain.effects, run.effects).length > 0,
  'failed for no reason where the plain run answered': ({ program, plain }, run) =>
    run.saidItFailed && !plain.saidItFailed && !invitesRefusal(program),
};

/** Runs each program without Breakwater: once with no fault, and once with its faults. */
export async function baselinesOf(postgres, programs) {
  const faultless = programs.map((program) => ({ program, hasFaults: false }));
  const { crash, outcomes } = await runAll(postgres, undefined, [...faultless, ...withFaults(programs)]);
  if (crash !== undefined) throw new Error(`The plain app ended: ${crash}`);
  return programs.map((program, at) => ({
    program,
    faultless: outcomes[at],
    plain: outcomes[programs.length + at],
  }));
}

/** Runs the same programs under a decorator, and gives the outcomes and each rule that one of them broke. */
export async function compare(postgres, decorator, baselines) {
  const { crash, outcomes } = await runAll(
    postgres,
    decorator,
    withFaults(baselines.map(({ program }) => program)),
  );
  if (crash !== undefined) return compareWithout(postgres, decorator, baselines, crash);
  const violations = baselines.flatMap((baseline, at) =>
    Object.entries(RULES)
      .filter(([, isBroken]) => isBroken(baseline, outcomes[at]))
      .map(([rule]) => ({ rule, ...baseline, decorated: outcomes[at] })),
  );
  return { outcomes, violations };
}

/** Our errors name their method, and so the program that ended the process. The others are run again. */
async function compareWithout(postgres, decorator, baselines, crash) {
  const [line, at] = /^.*_seed\d+_(\d+).*$/m.exec(crash) ?? [];
  if (!line) throw new Error(`The app ended under @${decorator}: ${crash}`);
  const { outcomes, violations } = await compare(postgres, decorator, baselines.toSpliced(Number(at), 1));
  const violation = { rule: `ended the process with ${line}`, program: baselines[at].program };
  return { outcomes: outcomes.toSpliced(Number(at), 0, undefined), violations: [...violations, violation] };
}

/** Removes steps and faults for as long as the same rule is broken, and the test has time to report it. */
export async function shrink(postgres, decorator, violation, endsAt = Date.now() + MAX_SHRINK_MS) {
  const smaller = violation.decorated ? smallerFormsOf(violation.program) : [];
  if (smaller.length === 0 || Date.now() > endsAt) return violation;
  const { violations } = await compare(postgres, decorator, await baselinesOf(postgres, smaller));
  const same = violations.find(({ rule }) => rule === violation.rule);
  return same ? shrink(postgres, decorator, same, endsAt) : violation;
}

export function describeViolation({ rule, program, faultless, plain, decorated }) {
  if (!decorated) return `Seed ${program.seed} ${rule}; ${sourceOf(program)}`;
  const [extra, missing] = [
    beyond(decorated.effects, faultless.effects),
    beyond(plain.effects, decorated.effects),
  ];
  return `Seed ${program.seed} ${rule} (extra: [${extra.join()}], missing: [${missing.join()}]); ${sourceOf(program)}`;
}
