export { CircuitHealthIndicator } from './circuit.health.js';
export { ConsumerHealthIndicator } from './consumer.health.js';
