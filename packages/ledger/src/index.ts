export type { Dependency } from './dependencies/tally.js';
