// What the other packages may use beside the public names. It is no entry, and changes freely.
export { classifyFully } from './classify/classify.js';
export { isClass, type Match, toMatch } from './classify/error-matcher.js';
export { type LimitRefusal, limitRefusalOf, withLimitRefusal } from './classify/limit-refusal.js';
export { isTransient, type RetryOutlook, retryOutlookOf, wasRefused } from './classify/retry-outlook.js';
export { isBareServerError, nestStatusOf, transportPayloadOf } from './classify/thrown-by-app.js';
export { brand, STANDS_FOR } from './exceptions/brand.js';
export type { UpstreamResponse } from './exceptions/upstream.exception.js';
export { withoutStack } from './exceptions/without-stack.js';
export { unwrap, WrapperException } from './exceptions/wrapper.exception.js';
export { type DescribeArgs, describeArguments } from './failure/argument-shapes.js';
export { FailureLog, type FailureRecord } from './failure/failure-log.js';
export { HEADER } from './protocols/bad-data.js';
export { recogniseControlFlow } from './protocols/control-flow.js';
export { carriesResponse, frameworkStatusOf, isForGraphqlClient, responseIn } from './protocols/http.js';
export { KEY_IN_USE, mayMeanKeyInUse } from './protocols/idempotency.js';
export { isReadOnlyRefusal } from './protocols/read-only.js';
export { isRefusedStream } from './protocols/socket.js';
export { cleanMessageOf } from './text/clean-message.js';
export { cleanText } from './text/clean-text.js';
export { toBoundedJson, toPlainJson } from './text/plain-json.js';
export { retryAfterMs } from './verdict/headers.js';
export {
  causeChain,
  errorClassAndCode,
  errorClassName,
  hiddenAbortReasonOf,
  isError,
} from './verdict/thrown-value.js';
export {
  type Category,
  DELIVERIES,
  type FullVerdict,
  type Input,
  isRetryable,
  toVerdict,
  worstDelivery,
} from './verdict/verdict.js';
export { BAD_COMMAND, INTERRUPTED } from './verdict/verdicts.js';
