import type { OperationSpec, Runtime } from '../../../core/src/internal.js';

/** What one decorator said. Options are checked when the app starts, where all faults can be listed. */
export interface Declaration {
  /** The decorator's name, such as `'Retry'`. */
  readonly decorator: string;
  readonly options: unknown;
  /** For a decorator that is no built-in policy: its changes to what the others said. */
  readonly amend?: ((spec: OperationSpec, runtime: Runtime) => OperationSpec) | undefined;
}
