import { relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { nodeGlobal } from '../../../platform/src/internal.js';

/** The app's frame is up to 25 deep in a client. */
const FRAMES = 50;
const BURST = 50;
const REFILL_MS = 500;

type Format = (error: Error, frames: NodeJS.CallSite[]) => unknown;

/** Finds where in the app a call is made. That takes up to 70 µs, so after a first burst it is done twice a second. */
export class CallSiteFinder {
  private left = BURST;
  private refilledAt = 0;

  /** Returns `file:line`, unless the rate is exceeded or the stack has no frame of the app's. */
  find(): string | undefined {
    if (this.left === 0) {
      const earned = Math.floor(Math.abs(Date.now() - this.refilledAt) / REFILL_MS);
      if (earned === 0) return undefined;
      this.left = Math.min(earned, BURST);
    }
    this.left -= 1;
    this.refilledAt = Date.now();
    return callSiteInApp();
  }
}

function callSiteInApp(): string | undefined {
  const { stackTraceLimit, prepareStackTrace: format } = Error as {
    stackTraceLimit: number;
    prepareStackTrace?: Format;
  };
  // Under Jest, only the real `Error` knows the source maps.
  const show = format ?? (nodeGlobal.Error as { prepareStackTrace?: Format }).prepareStackTrace;
  // The frame is chosen by its real file, since a library's source map may lead anywhere. It is shown by its own map.
  const prepareStackTrace: Format = (error, frames) => {
    const frame = frameInApp(frames);
    return frame && (show ? show(error, [frame]) : `at ${frame.getFileName()}:${frame.getLineNumber()}:0`);
  };
  try {
    // With frozen intrinsics this fails, and there is no place.
    Object.assign(Error, { stackTraceLimit: FRAMES, prepareStackTrace });
    const [, file, line] =
      /(?:\(|at (?:async )?)((?:file:|\/|[A-Za-z]:\\).*):(\d+):\d+\)?$/m.exec(
        String(new Error('A call').stack),
      ) ?? [];
    return file && `${relative('.', file.startsWith('file:') ? fileURLToPath(file) : file)}:${line}`;
  } catch {
    return undefined;
  } finally {
    Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
    Reflect.set(Error, 'prepareStackTrace', format);
  }
}

function frameInApp([own, ...others]: readonly NodeJS.CallSite[]): NodeJS.CallSite | undefined {
  // Where this package is linked or run from its source, it is not in node_modules.
  const ownFolder = own?.getFileName()?.replace(/(?<=packages[/\\])\w+[/\\]src[/\\].*|[^/\\]*$/, '') ?? '';
  return others.find((frame) => {
    const file = frame.getFileName();
    return file && !file.startsWith('node:') && !file.includes('node_modules') && !file.startsWith(ownFolder);
  });
}
