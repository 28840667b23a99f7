// What the other packages may use beside the public names. It is no entry, and changes freely.
export { RouteGate } from './admission/route-gate.js';
export { routeLimitSchema } from './admission/route-limit.options.js';
export { sheddingSchema } from './admission/shedding.options.js';
export { HttpHooks } from './app/http-hooks.js';
export { Installer, MODULE_SETTINGS } from './app/installer.js';
export { Binder, type ProvidedMethod } from './binding/binder.js';
export { callSiteOf } from './binding/call-site.js';
export { classNameOf } from './binding/class-name.js';
export { FunctionOperations } from './binding/function-operations.js';
export type { Method } from './binding/guarded-method.js';
export { type Handler, HandlerCall, handlersIn } from './binding/handlers.js';
export { bind, BINDER } from './binding/instance-binding.js';
export { requirePolicy } from './binding/policy-names.js';
export { closeFirst } from './compat/first-to-close.js';
export { GlobalEnhancers } from './compat/global-enhancers.js';
export {
  ARRANGE,
  type Arranging,
  isChainPatched,
  messageContextOf,
  oursFirst,
  RANK,
} from './compat/interceptor-chain.js';
export { serializeAsAdapter } from './compat/late-answer.js';
export { objectsHeldIn, providersOf, registrationsIn } from './compat/providers.js';
export {
  addHandlerExtras,
  answersByItself,
  answersMessage,
  handlerExtrasOf,
  isMessageHandler,
  isRoute,
  isRouteHandler,
  patternsOf,
  rendersOrRedirects,
  takesMoreThanPayload,
} from './compat/route-metadata.js';
export { declare } from './decorators/declare.js';
export { errorShape } from './envelope/error.options.js';
export { FailureReporter, ReplayedFailure } from './envelope/failure-reporter.js';
export { FeatureHost } from './feature/feature-host.js';
export type { Feature, FeatureContext, FeatureHooks } from './feature/feature.js';
export { LOG_CONTEXT } from './log/log-context.js';
export { openScope } from './request/entry-scope.js';
export { handleIn } from './request/handle-in.js';
export { HttpExchange } from './request/http-exchange.js';
export { messageKeyOf, patternOf } from './request/message-headers.js';
export { type Handle, MessageScope } from './request/message-scope.js';
export { toText, userOf } from './request/user.js';
export { acknowledgingChannels } from './transports/enter-message.js';
export { sendAnswer } from './transports/send-answer.js';
export { firstViolations, type SchemaIssue, violationsOf } from './validation/violations.js';
