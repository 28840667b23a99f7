import { overlay } from '../../../options/src/internal.js';

/** The start of the name of each header that this library adds to a message. */
export const HEADER_PREFIX = 'x-breakwater-';

/** Headers to set on a message. One that is `undefined` is removed. */
export type HeaderChanges = Readonly<Record<string, string | undefined>>;

export function withHeaders(own: object | undefined, changes: HeaderChanges): Record<string, unknown> {
  return overlay({ ...own, ...changes });
}

export function headerText(value: unknown): string | undefined {
  return typeof value === 'string' || Buffer.isBuffer(value) ? value.toString() : undefined;
}
