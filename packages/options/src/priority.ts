import { option, toChoice } from './values.js';

const PRIORITIES = ['critical', 'normal', 'background'] as const;

/** How long a route holds out under overload, or how soon a queued job runs. */
export type PriorityLevel = (typeof PRIORITIES)[number];

export const prioritySchema = option('use "critical", "normal" or "background"', (input) =>
  toChoice(input, PRIORITIES),
);
