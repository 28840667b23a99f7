export { ToolExecutionException } from './tool/tool-execution.exception.js';
export type { JobStatus } from './task/job-queue.js';
export type { Plan, PlanResult, StepResult, ToolSignatures } from './task/plan.js';
export { Tool } from './tool/tool.decorator.js';
export { ToolExecutor } from './tool-executor.js';
export type { ToolSettings } from './tool/tool.settings.js';
export { ToolsModule, type ToolsModuleOptions } from './tools.module.js';
