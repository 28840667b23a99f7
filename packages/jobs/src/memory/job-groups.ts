import type { Group } from '../../../durable/src/internal.js';
import { RankedLine } from './ranked-line.js';

interface Slots<Job> {
  readonly holders: Set<Job>;
  readonly line: RankedLine<Job>;
}

/** The slots and the line of each group. A group is kept only while a job is in it. */
export class JobGroups<Job extends { readonly group: Group | undefined }> {
  private readonly groups = new Map<string, Slots<Job>>();

  holdersOf({ name }: Group): Job[] {
    return [...(this.groups.get(name)?.holders ?? [])];
  }

  /** True if the job has a slot, or needs none. */
  mayRun(job: Job): boolean {
    return !job.group || this.groups.get(job.group.name)?.holders.has(job) === true;
  }

  joinLine(job: Job, { name, rank }: Group): void {
    if (!this.groups.has(name)) this.groups.set(name, { holders: new Set(), line: new RankedLine() });
    this.groups.get(name)!.line.add(job, rank);
  }

  /** Frees the job's slot, or its place in line. */
  leave(job: Job, { name }: Group): void {
    const slots = this.groups.get(name);
    if (!slots?.holders.delete(job)) slots?.line.delete(job);
  }

  /** Gives the free slots to the first jobs in line, and returns those jobs. */
  admit({ name }: Group): Job[] {
    const slots = this.groups.get(name);
    if (!slots) return [];
    const { holders, line } = slots;
    const admitted: Job[] = [];
    for (let next = line.first; next && holders.size < next.group!.limit; next = line.first) {
      line.delete(next);
      holders.add(next);
      admitted.push(next);
    }
    if (holders.size === 0) this.groups.delete(name);
    return admitted;
  }
}
