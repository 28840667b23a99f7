// What the other packages may use beside the public names. It is no entry, and changes freely.
export { markdownTable } from './audit/markdown-table.js';
export { Binder, type ProvidedMethod } from './binding/binder.js';
export { declare } from './decorators/declare.js';
export { FailureReporter } from './errors/failure-reporter.js';
export { cleanMessageOf } from './log/clean-message.js';
export { cleanText } from './log/clean-text.js';
export { toBoundedJson, toPlainJson } from './log/plain-json.js';
export type { JobKind, StoredFailure } from './queue/dead-letters.js';
export { JobsLifecycle } from './queue/jobs-lifecycle.js';
export type { AppServices, AttachedJobs } from './queue/jobs.js';
export { RequestScope } from './request/request-scope.js';
export { firstViolations, type SchemaIssue, violationsOf } from './validation/violations.js';
