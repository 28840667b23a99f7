export { CircuitHealthIndicator } from './circuit.health.js';
