export { Auditor } from './auditor.js';
