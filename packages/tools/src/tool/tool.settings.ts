import type * as z from 'zod/mini';
import type { PolicyOptions } from '../../../core/src/index.js';
import { policyShape } from '../../../core/src/internal.js';
import type { QueueOptions } from '../../../durable/src/index.js';
import { queueSchema } from '../../../durable/src/internal.js';
import { ConfigurationError } from '../../../errors/src/index.js';
import {
  boolean,
  limit,
  option,
  parseOptions,
  positiveDuration,
  preprocess,
  settingsObject,
  settingsWith,
} from '../../../options/src/internal.js';
import { type Duration, isObject } from '../../../platform/src/internal.js';
import { inputOption, type InputSchema } from './input-schema.js';

/** A tool's settings. In JSON each key may also be in snake_case, and `retry.delay` may be `initial_delay`. */
export interface ToolSettings<Input = unknown> extends Omit<PolicyOptions, 'timeout'> {
  /** What a model is told that it does. */
  readonly description?: string;
  /** Any Standard Schema. It is checked before any policy runs or any job is stored. */
  readonly input?: InputSchema<Input>;
  /** How its jobs are run when it is queued. */
  readonly queue?: QueueOptions;
  /** Declares that running the tool twice does no harm. Default `false`. */
  readonly idempotent?: boolean;
  /** A bare duration limits each attempt. Default `'30s'`. */
  readonly timeout?:
    | Duration
    | {
        readonly attempt?: Duration;
        readonly total?: Duration;
        /** For a tool that is a stream. */
        readonly idle?: Duration;
        readonly stream?: Duration;
        /** For every `createFetch` that the tool uses. */
        readonly connect?: Duration;
        readonly read?: Duration | false;
      };
  /** The tool only starts the work; `complete` or `fail` must end it within this time. */
  readonly callback?: { readonly within: Duration };
}

const toolSchema = settingsObject({
  ...policyShape,
  description: option('use a sentence or two', (input) =>
    typeof input === 'string' ? input.trim() : undefined,
  ),
  input: inputOption,
  queue: queueSchema,
  idempotent: boolean,
  timeout: preprocess(
    (input) => (typeof input === 'object' ? input : { attempt: input }),
    settingsObject({
      attempt: positiveDuration,
      total: positiveDuration,
      idle: positiveDuration,
      stream: positiveDuration,
      connect: positiveDuration,
      read: limit,
    }),
  ),
  callback: settingsWith({ within: positiveDuration }, {}),
});

export type ParsedTool = z.output<typeof toolSchema>;

const SYNONYMS: Readonly<Record<string, string>> = { initialDelay: 'delay' };

export function parseToolSettings(input: unknown, place: string): ParsedTool {
  const spellings = new Map<string, string>();
  try {
    return parseOptions(toolSchema, withOurNames(input, spellings, place), place);
  } catch (error) {
    if (!(error instanceof ConfigurationError)) throw error;
    // The message should name the key as it was written.
    const respell = (path: string): string => path.replaceAll(/\w+/g, (key) => spellings.get(key) ?? key);
    throw new ConfigurationError(error.message.replaceAll(/(?<=: )[\w.]+(?= is )/g, respell));
  }
}

function withOurNames(input: unknown, spellings: Map<string, string>, place: string): unknown {
  if (!isObject(input) || typeof input === 'function' || Array.isArray(input)) return input;
  const renamed = new Map<string, unknown>();
  for (const [written, value] of Object.entries(input)) {
    const camelCase = written.replaceAll(/_([a-z])/g, (_match, letter: string) => letter.toUpperCase());
    const key = Object.hasOwn(SYNONYMS, camelCase) ? SYNONYMS[camelCase]! : camelCase;
    if (renamed.has(key))
      throw new ConfigurationError(
        `${place}: ${spellings.get(key)} and ${written} are the same setting; keep one.`,
      );
    spellings.set(key, written);
    renamed.set(key, key === 'input' ? value : withOurNames(value, spellings, place));
  }
  return Object.fromEntries(renamed);
}
