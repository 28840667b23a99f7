import { relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { nodeGlobal } from '../../../platform/src/internal.js';

/** The app's frame is up to 25 deep in a client. */
const FRAMES = 50;
const BURST = 50;
const REFILL_MS = 500;
/** Under heavy traffic even the clock is too dear for each call, so up to this many pass without a look at it. */
const MAX_SKIPS = 32;
/** Prisma may generate its client, with a copy of its runtime, among the app's own files. */
const NOT_THE_APPS =
  /^(node|wasm):|node_modules|[/\\]runtime[/\\](client|library|binary)\.m?js$|[/\\]query_(compiler|engine)\w*\.m?js$/;

type Format = (error: Error, frames: NodeJS.CallSite[]) => unknown;

/** Finds where in the app a call is made. That takes up to 70 µs, so after a first burst it is done twice a second. */
export class CallSiteFinder {
  private left = BURST;
  private refilledAt = 0;
  private skipsLeft = 0;
  private refusals = 0;

  /** Returns `file:line`, unless the rate is exceeded or the stack has no frame of the app's. */
  find(): string | undefined {
    if (this.skipsLeft === 0) return this.findWithinRate();
    this.skipsLeft -= 1;
    return undefined;
  }

  private findWithinRate(): string | undefined {
    this.left ||= Math.min(Math.floor(Math.abs(Date.now() - this.refilledAt) / REFILL_MS), BURST);
    if (this.left === 0) {
      this.skipsLeft = Math.min(this.refusals++, MAX_SKIPS);
      return undefined;
    }
    this.left -= 1;
    this.refusals = 0;
    this.refilledAt = Date.now();
    const frame = frameInApp({ awaiting: true });
    return frame && placeOf(frame);
  }
}

/** The innermost frame of the app's own code. With `awaiting`, the functions that await the running one count too. */
export function frameInApp({ awaiting }: { readonly awaiting: boolean }): NodeJS.CallSite | undefined {
  const [own, ...others] = stackFrames();
  // Where this package is linked or run from its source, it is not in node_modules.
  const ownFolder = own?.getFileName()?.replace(/(?<=packages[/\\])\w+[/\\]src[/\\].*|[^/\\]*$/, '') ?? '';
  // The frame is chosen by its real file, since a library's source map may lead anywhere.
  return others.find((frame) => {
    const file = frame.getFileName();
    return file && !NOT_THE_APPS.test(file) && !file.startsWith(ownFolder) && (awaiting || !frame.isAsync());
  });
}

/** Returns `file:line`, by the frame's source map if it has one. */
export function placeOf(frame: NodeJS.CallSite): string | undefined {
  // Under Jest, only the real `Error` knows the source maps.
  const show = formatOf(Error) ?? formatOf(nodeGlobal.Error);
  try {
    const text: unknown =
      show?.(new Error('A call'), [frame]) ?? `at ${frame.getFileName()}:${frame.getLineNumber()}:0`;
    const [, file, line] =
      /(?:\(|at (?:async )?)((?:file:|\/|[A-Za-z]:\\).*):(\d+):\d+\)?$/m.exec(String(text)) ?? [];
    return file && `${relative('.', file.startsWith('file:') ? fileURLToPath(file) : file)}:${line}`;
  } catch {
    return undefined;
  }
}

const formatOf = (errors: object): Format | undefined =>
  (errors as { prepareStackTrace?: Format }).prepareStackTrace;

function stackFrames(): NodeJS.CallSite[] {
  const [{ stackTraceLimit }, format] = [Error, formatOf(Error)];
  const prepareStackTrace: Format = (_error, frames) => frames;
  try {
    // With frozen intrinsics this fails, and there is no place.
    Object.assign(Error, { stackTraceLimit: FRAMES, prepareStackTrace });
    const frames: unknown = new Error('A call').stack;
    return Array.isArray(frames) ? (frames as NodeJS.CallSite[]) : [];
  } catch {
    return [];
  } finally {
    Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
    Reflect.set(Error, 'prepareStackTrace', format);
  }
}
