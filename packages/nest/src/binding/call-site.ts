const FRAMES = 4;

/** Where `callee` was called from: the class, method, file name and position, alike in every process of a fleet. */
export function callSiteOf(callee: (...args: never[]) => unknown): string {
  const trace = { stack: '' };
  const limit = Error.stackTraceLimit;
  Reflect.set(Error, 'stackTraceLimit', FRAMES);
  Error.captureStackTrace(trace, callee);
  Reflect.set(Error, 'stackTraceLimit', limit);

  const frames = String(trace.stack).split('\n').slice(1);
  // A tracer's proxy may stand between.
  const frame = frames.find((each) => !/node_modules|\(node:|<anonymous>\)/.test(each)) ?? frames[0] ?? '';
  return frame.replace(/[^\s(]*[/\\]/, '').trim();
}
