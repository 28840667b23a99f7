/**
 * Makes an error with no stack frames. Refusals come in floods, just when the process has no time to spare,
 * and their frames are half of their cost and mostly ours. `failureContext` names the method.
 */
export function withoutStack<Made extends Error>(create: () => Made): Made {
  const limit = Error.stackTraceLimit;
  // Unlike an assignment, this does not throw where `Error` is frozen.
  Reflect.set(Error, 'stackTraceLimit', 0);
  try {
    return create();
  } finally {
    Reflect.set(Error, 'stackTraceLimit', limit);
  }
}
