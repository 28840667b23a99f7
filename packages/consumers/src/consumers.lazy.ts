export { Consumers } from './consumers.js';
