export { OpenTelemetryModule, type OpenTelemetryOptions } from './open-telemetry.module.js';
