import { types } from 'node:util';
import { configure } from 'safe-stable-stringify';
import type { Answer } from './standard-answers.js';

/** The body of every failed response. */
export interface ErrorEnvelope {
  readonly error: {
    readonly code: string;
    readonly message: string;
    /** Only where there are some. */
    readonly details?: unknown;
    readonly request_id: string;
    /** ISO 8601, in UTC. */
    readonly timestamp: string;
  };
}

export function envelopeOf({ code, message, details }: Answer, requestId: string): ErrorEnvelope {
  const shown = toPlainJson(details);
  return {
    error: {
      code,
      message,
      ...(shown !== undefined && { details: shown }),
      request_id: requestId,
      timestamp: new Date().toISOString(),
    },
  };
}

const stringify = configure({ deterministic: false, maximumDepth: 32 });

function replacer(this: Record<string, unknown>, key: string, value: unknown): unknown {
  // `value` has been through `toJSON`, which for an axios error lists its headers.
  const original = this[key];
  if (types.isNativeError(original) || original instanceof Error) return undefined;
  return typeof value === 'bigint' ? String(value) : value;
}

/** A copy that is sure to serialise, or `undefined` if there is nothing to show. */
export function toPlainJson(value: unknown): unknown {
  try {
    return JSON.parse(stringify(value, replacer) ?? 'null') ?? undefined;
  } catch {
    // A getter threw. The answer matters more than its details.
    return undefined;
  }
}
