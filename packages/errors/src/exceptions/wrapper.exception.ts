import { read } from '../../../platform/src/internal.js';
import { brand } from './brand.js';

/** An error that only adds facts to its `cause`, and is classified and answered as that is. */
export abstract class WrapperException extends Error {}

brand({ WrapperException });

const MAX_WRAPPERS = 16;

/** The failure itself, from inside any number of wrappers. */
export function unwrap(error: unknown): unknown {
  let cause = error;
  for (let depth = 0; depth < MAX_WRAPPERS && cause instanceof WrapperException; depth++)
    cause = read(cause, 'cause');
  return cause;
}
