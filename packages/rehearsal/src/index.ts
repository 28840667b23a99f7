export { rehearse } from './rehearse.js';
export type { RehearseOptions } from './rehearse.options.js';
export type {
  RehearsalFinding,
  RehearsalOccurrence,
  RehearsalReport,
  RehearsalRow,
} from './rehearsal-report.js';
