// The public names, which core passes on.
export { AppException, type AppExceptionOptions } from './exceptions/app.exception.js';
export {
  ApplicationException,
  BusinessException,
  DomainException,
  ValidationException,
} from './exceptions/business.exception.js';
export { ConfigurationError, ProgrammingException } from './exceptions/programming.exception.js';
export {
  BulkheadFullException,
  CircuitOpenException,
  RateLimitedException,
  RefusalException,
} from './exceptions/refusal.exception.js';
export {
  InfrastructureException,
  SystemException,
  type SystemExceptionOptions,
  TimeoutException,
} from './exceptions/system.exception.js';
export { UpstreamException, type UpstreamExceptionOptions } from './exceptions/upstream.exception.js';
export type { Classifier, PartialVerdict } from './classify/classifier.js';
export { classify } from './classify/classify.js';
export type { ErrorMatcher } from './classify/error-matcher.js';
export { type Delivery, type FailureKind, RetryDecision, type Verdict } from './verdict/verdict.js';
export type { FailureContext } from './failure/failure-log.js';
