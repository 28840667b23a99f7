import { inspect, types } from 'node:util';
import * as z from 'zod/mini';
import { ConfigurationError } from '../../errors/src/index.js';
import { read } from '../../platform/src/internal.js';
import { nearestName } from './nearest-name.js';

/** An environment variable that is set but empty says nothing. */
export function blankAsUnset(input: unknown): unknown {
  return typeof input === 'string' && input.trim() === '' ? undefined : input;
}

/** Checks what `convert` makes of the input. */
export function preprocess<Schema extends z.core.$ZodType>(
  convert: (input: unknown) => unknown,
  schema: Schema,
): z.ZodMiniType<z.output<Schema>> {
  return z.pipe(z.transform(convert), schema as z.core.$ZodType) as z.ZodMiniType<z.output<Schema>>;
}

/** Adds a rule that spans several settings. `fix` is its message. */
export function refined<Value>(
  schema: z.ZodMiniType<Value>,
  isRight: (value: Value) => unknown,
  fix: string,
): z.ZodMiniType<Value> {
  return schema.check(z.refine(isRight, fix));
}

/** An object of optional settings that refuses keys it does not know. The schema is built at first use, since most are never used. */
export function settingsObject<Shape extends z.core.$ZodShape>(
  shape: Shape,
): z.ZodMiniLazy<
  z.ZodMiniObject<{ -readonly [Key in keyof Shape]: z.ZodMiniOptional<Shape[Key]> }, z.core.$strict>
> {
  return z.lazy(() => strictSettings(shape)) as ReturnType<typeof settingsObject<Shape>>;
}

function strictSettings(shape: z.core.$ZodShape): z.ZodMiniObject {
  const known = Object.keys(shape);
  const blankless = Object.entries(shape).map(([key, schema]) => [
    key,
    schema instanceof z.ZodMiniUnknown ? schema : preprocess(blankAsUnset, z.optional(schema)),
  ]);
  return z.partial(
    z.strictObject(Object.fromEntries(blankless) as z.core.$ZodShape, {
      error: (issue) => (issue.code === 'unrecognized_keys' ? known.join(', ') : 'use an object of options'),
    }),
  );
}

/** The same, where the keys of `needed` must be there. */
export function settingsWith<Needed extends z.core.$ZodShape, Shape extends z.core.$ZodShape = {}>(
  needed: Needed,
  shape = {} as Shape,
): z.ZodMiniType<z.output<z.ZodMiniObject<Needed>> & z.output<ReturnType<typeof settingsObject<Shape>>>> {
  const schema: z.ZodMiniType = z.lazy(() => z.extend(strictSettings({ ...needed, ...shape }), needed));
  return schema as ReturnType<typeof settingsWith<Needed, Shape>>;
}

/** Checks options that a user wrote at `place`, and reports all that is wrong with them. */
export function parseOptions<Parsed>(schema: z.ZodMiniType<Parsed>, input: unknown, place: string): Parsed {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const problems = result.error.issues.flatMap((issue) => describe(issue, input));
  throw new ConfigurationError(problems.map((problem) => `${place}: ${problem}.`).join('\n'));
}

function describe(issue: z.core.$ZodIssue, input: unknown): string[] {
  if (issue.code === 'unrecognized_keys') {
    return issue.keys.map(
      (key) => `${[...issue.path, key].join('.')} ${describeUnknownKey(key, issue.message)}`,
    );
  }
  // A shorthand such as `timeout: '2s'` is checked in its long form, whose last keys the user never wrote.
  const path = [...issue.path];
  while (path.length > 0 && typeof read(input, ...path.slice(0, -1)) !== 'object') path.pop();
  const value = read(input, ...path);
  return [
    `${path.join('.') || 'the argument'} is ${value === undefined ? 'missing' : show(value)}; ${issue.message}`,
  ];
}

function describeUnknownKey(key: string, knownKeys: string): string {
  if (key === 'idempotent') {
    return 'is not an option here; it belongs to one method, so put it in @Retry({ idempotent }) or @Resilient(name, { idempotent })';
  }
  const nearest = nearestName(key, knownKeys.split(', '));
  return `is not an option; ${nearest ? `use ${nearest}` : `the options are ${knownKeys}`}`;
}

/** This goes to the log, so an object shows only its keys, and a URL loses its credentials and query. */
function show(value: unknown): string {
  if (typeof value === 'string' || value instanceof URL) {
    return JSON.stringify(
      String(value)
        .replace(/\/\/.*@/s, '//…@')
        .replace(/^[^/\s]*:[^/].*@/s, '…@')
        .replace(/\?.+/s, '?…')
        .replace(/(password\s*=).*/is, '$1…'),
    );
  }
  if (types.isDate(value)) return Number.isNaN(value.getTime()) ? 'an invalid Date' : 'a Date';
  const isRecord = typeof value === 'object' && value !== null && !Array.isArray(value);
  return isRecord
    ? `{ ${Object.keys(value).join(', ')} }`
    : inspect(value, { depth: 0, breakLength: Infinity });
}

/** Merges layers of settings. A later layer wins wherever it says something. */
export function overlay<Settings extends object>(
  ...layers: readonly (Settings | undefined)[]
): Partial<Settings> {
  const entries = layers.flatMap((layer) => Object.entries(layer ?? {}));
  return Object.fromEntries(entries.filter(([, value]) => value !== undefined)) as Partial<Settings>;
}
