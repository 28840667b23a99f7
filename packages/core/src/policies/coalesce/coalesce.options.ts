import type * as z from 'zod/mini';
import { callback, name, settingsObject } from '../../../../options/src/internal.js';
import type { KeyFunction } from '../../call/key-of.js';

/** Which concurrent calls share one run. */
export interface CoalesceOptions {
  /** Reads `policies[name].coalesce`. Two methods never share a run. */
  readonly name?: string;
  /** Names all that the result depends on, the tenant included. It is required, here or in `policies[name]`. */
  readonly key?: (...args: never[]) => string;
}

const shape = { key: callback<KeyFunction>() };

export const coalesceSchema = settingsObject(shape);
export const namedCoalesceSchema = settingsObject({ name, ...shape });

export type ParsedCoalesce = z.output<typeof namedCoalesceSchema>;
