import * as z from 'zod/mini';
import type { PlanStep } from '../../../durable/src/internal.js';
import { ConfigurationError } from '../../../errors/src/index.js';
import { boolean, name, parseOptions, settingsWith } from '../../../options/src/internal.js';
import { findTool, lookUp, type ToolTask } from '../tool/tool-catalogue.js';

const MAX_STEPS = 10_000;

export type CheckedStep = PlanStep<ToolTask>;

const stepSchema = settingsWith(
  { tool: name },
  {
    input: z.unknown(),
    needs: z.array(z.string('use the name of a step'), 'use a list of step names'),
    optional: boolean,
    compensate: name,
  },
);
const planSchema = settingsWith(
  { steps: z.record(z.string(), stepSchema, 'use an object with a key per step') },
  {},
);

/** Refuses an unknown name or a cycle, before anything runs. */
export function checkPlan(plan: unknown, tools: ReadonlyMap<string, ToolTask>, place: string): CheckedStep[] {
  const steps = new Map<string, CheckedStep>();
  for (const [step, { tool, compensate, input, optional = false, needs = [] }] of Object.entries(
    parseOptions(planSchema, plan, place).steps,
  )) {
    const find = (id: string): ToolTask => findTool(tools, id, step);
    steps.set(step, {
      name: step,
      tool: find(tool),
      compensate: compensate === undefined ? undefined : find(compensate),
      input,
      optional,
      needs: [...new Set(needs)],
      dependants: [],
    });
  }
  if (steps.size > MAX_STEPS)
    throw new ConfigurationError(
      `${place}: it has ${steps.size} steps; split it into plans of at most ${MAX_STEPS}.`,
    );

  for (const step of steps.values()) {
    for (const need of step.needs)
      lookUp(steps, 'step', need, `${place}: needs of step "${step.name}"`).dependants.push(step);
  }
  refuseCycle(steps, place);
  return [...steps.values()];
}

function refuseCycle(steps: ReadonlyMap<string, CheckedStep>, place: string): void {
  const unmet = new Map([...steps.values()].map((step) => [step.name, step.needs.length]));
  const free = [...steps.values()].filter((step) => step.needs.length === 0);
  for (const step of free) {
    unmet.delete(step.name);
    for (const dependant of step.dependants) {
      unmet.set(dependant.name, unmet.get(dependant.name)! - 1);
      if (unmet.get(dependant.name) === 0) free.push(dependant);
    }
  }

  // Every step that is left needs another that is left, so following them comes round.
  const path = new Set<string>();
  let [current] = unmet.keys();
  if (current === undefined) return;
  for (; !path.has(current); current = steps.get(current)!.needs.find((need) => unmet.has(need))!)
    path.add(current);
  const cycle = [...path].slice([...path].indexOf(current));
  throw new ConfigurationError(
    `${place}: the steps need each other in a cycle, ${[...cycle, current].join(' → ')}; remove one need.`,
  );
}
