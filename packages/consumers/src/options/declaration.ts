import { stableKey } from '../../../platform/src/internal.js';

/** The key of `@Consumer` in a handler's extras, which Nest hands to the server. */
export const CONSUMER = stableKey('consumer');

export interface DeclaredConsumer {
  /** `Class.method`. */
  readonly name: string;
  readonly key: string | symbol;
  readonly options: unknown;
}

export const consumerIn = (extras?: Readonly<Record<string, unknown>>): DeclaredConsumer | undefined =>
  extras?.[CONSUMER] as DeclaredConsumer | undefined;
