import { describeError } from '../../../module/src/index.js';

const MAX_TEXT_LENGTH = 300;

export const truncate = (text: string): string => text.slice(0, MAX_TEXT_LENGTH);

const lineOf = ({ name, message }: ReturnType<typeof describeError>): string =>
  truncate(`${name}: ${message}`);

/** The innermost error, which is the one that says what is wrong. */
export function rootCauseOf(error: unknown): string {
  const described = describeError(error);
  return lineOf(described.rootCause ?? described);
}

export function messageOf(error: unknown): string {
  const described = describeError(error);
  return lineOf(described) + (described.rootCause ? `, caused by ${lineOf(described.rootCause)}` : '');
}
