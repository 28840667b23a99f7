import type { FullVerdict } from './verdict.js';

/** Classifies the errors of one protocol, and returns `undefined` for any other value. */
export type Recogniser = (error: object) => FullVerdict | undefined;

/** Looks up one code. */
export type Table<Code> = (code: Code | undefined) => FullVerdict | undefined;

/** Builds a lookup from rows of a verdict and the codes that have it. */
export function table<Code>(...rows: readonly (readonly [FullVerdict, readonly Code[]])[]): Table<Code> {
  const byCode = new Map<Code | undefined, FullVerdict>(
    rows.flatMap(([verdict, codes]) => codes.map((code) => [code, verdict] as const)),
  );
  return (code) => byCode.get(code);
}

/** Builds a lookup from rows of a verdict and the messages that have it. The first match wins. */
export function byPattern(...rows: readonly (readonly [FullVerdict, readonly RegExp[]])[]): Table<string> {
  return (message = '') =>
    rows.find(([, patterns]) => patterns.some((pattern) => pattern.test(message)))?.[0];
}
