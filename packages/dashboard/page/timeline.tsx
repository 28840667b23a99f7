import type { VNode } from 'preact';
import type { IncidentRow } from '../src/api/payload.js';
import { clock } from './format.js';

const HOUR_MS = 3_600_000;
const DAY_MS = 24 * HOUR_MS;
const HOURS_PER_TICK = 4;
const MAX_LANES = 5;

/** How far before the right edge, which is now, a time is drawn. */
const offsetOf = (at: number, now: number): number => 100 * Math.min(1, Math.max(0, (now - at) / DAY_MS));

/** Whole hours of local time, but none so near an edge that its label would not fit. */
function ticksBefore(now: number): number[] {
  const lastHour = new Date(now).setMinutes(0, 0, 0);
  return Array.from({ length: 24 }, (_, hours) => lastHour - hours * HOUR_MS).filter(
    (at) =>
      new Date(at).getHours() % HOURS_PER_TICK === 0 && now - at > 3.5 * HOUR_MS && now - at < 23 * HOUR_MS,
  );
}

function Span({ incident, now }: { incident: IncidentRow; now: number }): VNode {
  const { dependency, startedAt, endedAt } = incident;
  const end = offsetOf(endedAt ?? now, now);
  return (
    <i
      class={endedAt === undefined ? 'bad' : 'warn'}
      title={`${dependency}, from ${clock(startedAt)}`}
      style={{ right: `${end}%`, width: `${offsetOf(startedAt, now) - end}%` }}
    />
  );
}

/** The last 24 hours, with a lane for each dependency. The list below it has the same facts as text. */
export function Timeline({ incidents, now }: { incidents: readonly IncidentRow[]; now: number }): VNode {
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
              <Span key={incident.id} incident={incident} now={now} />
            ))}
          </div>
        </>
      ))}
      <div class="axis">
        {ticksBefore(now).map((at) => (
          <time style={{ right: `${offsetOf(at, now)}%` }}>{clock(at).slice(0, 5)}</time>
        ))}
        now
      </div>
    </div>
  );
}
