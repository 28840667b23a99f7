import type { VNode } from 'preact';
import type { Incident } from '../src/api/payload.js';
import { clock } from './format.js';
import { statusOf } from './incident-text.js';

const MINUTE_MS = 60_000;
const DAY_MS = 1_440 * MINUTE_MS;
/** On a scale of a day, a short outage would be a dot. So the shortest scale that has them all is used. */
const SCALES_MS = [4, 20, 60, 240, 720].map((minutes) => minutes * MINUTE_MS);
const TICKS = 4;
const MAX_LANES = 5;

/** The latest round times before now, but none so near an edge that its label would not fit. */
function ticksOf(scaleMs: number, now: number): number[] {
  const stepMs = scaleMs / TICKS;
  const latest = now - ((now - new Date(now).setHours(0, 0, 0, 0)) % stepMs);
  return Array.from({ length: TICKS }, (_, index) => latest - index * stepMs).filter(
    (at) => now - at > 0.2 * scaleMs && now - at < 0.95 * scaleMs,
  );
}

/** The day's incidents, with a lane for each dependency. The list below it has the same facts as text. */
export function Timeline({ incidents, now }: { incidents: readonly Incident[]; now: number }): VNode {
  const scaleMs = SCALES_MS.find((ms) => incidents.every(({ startedAt }) => now - startedAt <= ms)) ?? DAY_MS;
  /** In percent from the right edge, which is now. */
  const offsetOf = (at = now): number => 100 * Math.min(1, Math.max(0, (now - at) / scaleMs));
  const names = [...new Set(incidents.map(({ dependency }) => dependency))].slice(0, MAX_LANES);
  const lanes = [
    ...names.map((name) => [name, incidents.filter(({ dependency }) => dependency === name)] as const),
    ['Others', incidents.filter(({ dependency }) => !names.includes(dependency))] as const,
  ].filter(([, own]) => own.length > 0);
  return (
    <div id="timeline" class="muted" aria-hidden="true">
      {lanes.map(([name, own]) => (
        <>
          <span title={name}>{name}</span>
          <div class="lane">
            {own.map((incident) => (
              <i
                key={incident.id}
                class={statusOf(incident)[0]}
                title={`${incident.dependency}, from ${clock(incident.startedAt)}`}
                style={{
                  right: `${offsetOf(incident.endedAt)}%`,
                  width: `${offsetOf(incident.startedAt) - offsetOf(incident.endedAt)}%`,
                }}
              />
            ))}
          </div>
        </>
      ))}
      <div class="axis">
        {ticksOf(scaleMs, now).map((at) => (
          <time style={{ right: `${offsetOf(at)}%` }}>{clock(at).slice(0, 5)}</time>
        ))}
        now
      </div>
    </div>
  );
}
