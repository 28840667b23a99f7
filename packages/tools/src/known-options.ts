import * as z from 'zod/mini';
import { parseOptions, settingsObject } from '../../options/src/internal.js';

/** Makes a check that refuses any other option by name. Each value is checked where it is used. */
export function knownOptions<Options>(
  ...names: (keyof Options & string)[]
): (options: Options | undefined, place: string) => void {
  const schema = settingsObject(Object.fromEntries(names.map((name) => [name, z.unknown()])));
  return (options, place) => {
    if (options !== undefined) parseOptions(schema, options, place);
  };
}
