export { Consumer } from './consumer.decorator.js';
export type { ConsumerOptions } from './consumer.options.js';
