import { byWorth, MAX_PAUSE_MS, type OutageRecord, type Source } from './outage-record.js';
import { Outage } from './outage.js';

const MAX_OUTAGES = 200;

/** The outages that this process has seen. */
export class OutageLog {
  private readonly outages: Outage[] = [];

  constructor(private readonly onChange: (outage: Outage) => void) {}

  /** Enters a failure that began at `since` in its dependency's present outage, or in a new one. */
  enter({ name, address }: Source, since: number, describeCause: () => string): Outage {
    let outage = this.outages.findLast(({ source }) => source.name === name && source.address === address);
    if (!outage || since - outage.lastAt > MAX_PAUSE_MS) {
      if (this.outages.length >= MAX_OUTAGES)
        this.outages.splice(this.outages.indexOf(this.outages.toSorted(byWorth)[0]!), 1);
      outage = new Outage({ name, address }, describeCause(), since, this.onChange);
      this.outages.push(outage);
    }
    outage.extend(since);
    return outage;
  }

  records(): OutageRecord[] {
    return this.outages.map((outage) => outage.toRecord());
  }
}
