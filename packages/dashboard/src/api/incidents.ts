// The incidents in the page's payload.
import type { Incident, Leftover } from '../../../incidents/src/index.js';

export type { Incident, Leftover };

export interface IncidentList {
  /** The server's time, since the browser's clock may be wrong. */
  readonly now: number;
  /** Newest first. Missing until they have been read. */
  readonly rows?: readonly Incident[];
  /** The latest read failed. */
  readonly isAway?: boolean;
}

export type LeftoverKind = Leftover['kind'];
