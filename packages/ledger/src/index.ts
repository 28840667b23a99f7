export type { Dependency } from './dependencies/dependency-stats.js';
