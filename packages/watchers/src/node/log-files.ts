const FRAMES = 20;
const DEVICE = /^\/(dev\/|proc\/self\/fd\/)/;
const LOG_FILE = /\.log\b[^/\\]*$/;
const LOGGING_FRAME = /^\s*at (?:\S+\.)?(?:log|info|warn|error|debug|verbose|trace|fatal) /im;
/** Where a guarded method's own frames end. */
const CALLERS = /^\s*at (?:async |AsyncLocalStorage\.run )/m;

/**
 * Whether the file that is being changed at this moment is a log, in which a line may stand twice. A logger opens
 * its file inside a method such as `log` or `warn`, or through a stream, which by then has no caller to go by.
 */
export function isLogging(path: string): boolean {
  if (DEVICE.test(path)) return true;
  const limit = Error.stackTraceLimit;
  Reflect.set(Error, 'stackTraceLimit', FRAMES);
  const [frames = ''] = String(new Error().stack).split(CALLERS, 1);
  Reflect.set(Error, 'stackTraceLimit', limit);
  return LOGGING_FRAME.test(frames) || (LOG_FILE.test(path) && frames.includes('WriteStream'));
}
