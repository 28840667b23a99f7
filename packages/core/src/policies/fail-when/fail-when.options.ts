import type * as z from 'zod/mini';
import { callback, preprocess, settingsWith } from '../../../../options/src/internal.js';

/** Returns whether a returned value is a failure. An `Error` is thrown in its place. */
export type FailureTest<Value = never> = (value: Value) => boolean | Error | undefined;

export const failWhenSchema = preprocess(
  (input) => ({ test: input }),
  settingsWith({ test: callback<(value: unknown) => unknown>() }),
);

export type ParsedFailWhen = Partial<z.output<typeof failWhenSchema>>;
