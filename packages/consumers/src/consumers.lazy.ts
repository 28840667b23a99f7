export { Consumers } from './servers/consumers.js';
