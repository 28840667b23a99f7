import { BusinessException, ProgrammingException } from '../../../errors/src/index.js';
import { readText } from '../../../platform/src/internal.js';

const MAX_DEPTH = 64;

/** Refuses arguments that would not come back the same from JSON, or that are too large. */
export function checkStorable(args: readonly unknown[], maxBytes: number, name: string): void {
  // Each value takes a byte at least. Shared objects can make a small input stand for billions.
  const budget = { values: maxBytes };
  for (const [index, argument] of args.entries()) {
    if (argument === undefined) continue;
    const problem = problemIn(argument, args.length > 1 ? `argument ${index + 1}` : 'input', [], budget);
    if (problem) {
      throw new ProgrammingException(
        `${name} cannot be queued: ${problem}, which would not come back the same; pass plain JSON data.`,
      );
    }
  }
  const bytes = budget.values < 0 ? Infinity : Buffer.byteLength(JSON.stringify(args));
  if (bytes <= maxBytes) return;
  throw new BusinessException(
    'PAYLOAD_TOO_LARGE',
    `The input is ${bytes === Infinity ? `over ${maxBytes}` : bytes} bytes, and at most ${maxBytes} can be queued`,
    { status: 413 },
  );
}

/** A copy of a value, as the store would give it back. */
export function copyJson<Value>(value: Value): Value {
  return value === undefined ? value : (JSON.parse(JSON.stringify(value)) as Value);
}

function problemIn(
  value: unknown,
  path: string,
  ancestors: readonly object[],
  budget: { values: number },
): string | undefined {
  budget.values -= typeof value === 'string' ? value.length + 1 : 1;
  if (budget.values < 0) return undefined;
  if (value === null || typeof value === 'string' || typeof value === 'boolean') return undefined;
  if (typeof value === 'number') return Number.isFinite(value) ? undefined : `${path} is ${value}`;
  if (typeof value !== 'object') return `${path} is of type ${typeof value}`;
  if (ancestors.includes(value)) return `${path} contains itself`;
  if (ancestors.length >= MAX_DEPTH) return `${path} is nested too deeply`;

  const prototype = Object.getPrototypeOf(value) as object | null;
  const isPlain = Array.isArray(value) || prototype === null || Object.getPrototypeOf(prototype) === null;
  if (!isPlain) return `${path} is an instance of ${readText(value, 'constructor', 'name') ?? 'a class'}`;

  // A key whose value is undefined reads the same when it is left out. An item of a list does not.
  const children = Array.isArray(value)
    ? value.entries()
    : Object.entries(value).filter(([, child]) => child !== undefined);
  const lineage = [...ancestors, value];
  for (const [key, child] of children) {
    const problem = problemIn(child, `${path}.${key}`, lineage, budget);
    if (problem) return problem;
  }
  return undefined;
}
