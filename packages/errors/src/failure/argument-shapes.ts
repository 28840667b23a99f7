import { readText } from '../../../platform/src/internal.js';

const MAX_ARGUMENTS = 10;
const MAX_KEYS = 20;
/** A key that is not a plain name is likely data, such as an address in a lookup table. */
const FIELD_NAME = /^[a-z_$][\w$]{0,31}$/i;

/** A user's function from a method's arguments to what may be logged of them. */
export type DescribeArgs = (...args: never[]) => unknown;

/** What a failure's context says of the arguments: shapes, unless the policy has its own describer. */
export function describeArguments(args: readonly unknown[], custom: DescribeArgs | undefined): unknown {
  try {
    return custom ? custom(...(args as never[])) : args.slice(0, MAX_ARGUMENTS).map(shapeOf);
  } catch {
    // The failure being reported matters more than its description.
    return 'could not be described';
  }
}

function shapeOf(value: unknown): string {
  if (value === null) return 'null';
  if (typeof value === 'string') return `string(${value.length})`;
  if (typeof value !== 'object') return typeof value;

  const type = readText(value, 'constructor', 'name') ?? 'Object';
  if (Array.isArray(value)) return `Array(${value.length})`;
  if (ArrayBuffer.isView(value)) return `${type}(${value.byteLength})`;

  const keys = Object.keys(value);
  const shown = keys.slice(0, MAX_KEYS).filter((key) => FIELD_NAME.test(key));
  if (shown.length < keys.length) shown.push(`${keys.length - shown.length} more`);
  if (shown.length === 0) return type;
  return `${type === 'Object' ? '' : `${type} `}{ ${shown.join(', ')} }`;
}
