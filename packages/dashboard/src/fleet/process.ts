import type { FleetMember, FleetView, ResilienceSnapshot } from '../../../module/src/index.js';
import { type Recording, TOPIC } from '../local/recorder.js';
import { groupBy } from './aggregate.js';

/** One process, as the page knows it. */
export interface Process {
  readonly id: string;
  readonly name: string;
  readonly ageMs: number;
  readonly snapshot: ResilienceSnapshot;
  /** Missing if the process has no `DashboardModule`, or its report was too long. */
  readonly recording: Recording | undefined;
}

/** Containers may have one host name and one pid, and are then told apart by their ids. */
export function processesOf({ live, gone }: FleetView): [live: Process[], gone: Process[]] {
  const nameOf = ({ host, pid }: FleetMember): string => `${host}:${pid}`;
  const byName = groupBy([...live, ...gone], nameOf);
  const processOf = (member: FleetMember): Process => {
    const { id, ageMs, snapshot, topics } = member;
    const name = nameOf(member) + (byName.get(nameOf(member))!.length > 1 ? `#${id.slice(0, 6)}` : '');
    return { id, name, ageMs, snapshot, recording: topics[TOPIC] as Recording | undefined };
  };
  return [live.map(processOf), gone.map(processOf)];
}
