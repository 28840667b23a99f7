export { ToolExecutionException } from '../../core/src/exceptions/tool-execution.exception.js';
export type { JobStatus } from '../../core/src/jobs/jobs.js';
export type { Plan, PlanResult, StepResult, ToolSignatures } from './plan/plan.js';
export { Tool } from './tool.decorator.js';
export { ToolExecutor } from './tool-executor.js';
export type { ToolSettings } from './tool.settings.js';
export { ToolsModule, type ToolsModuleOptions } from './tools.module.js';
