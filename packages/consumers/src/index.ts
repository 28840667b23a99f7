export { Consumer } from './consumer.decorator.js';
export type { ConsumerOptions } from './options/consumer.options.js';
