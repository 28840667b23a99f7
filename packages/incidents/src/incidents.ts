import type { Store } from '../../core/src/index.js';
import { jobsFeature } from '../../jobs/src/internal.js';
import type { FeatureContext } from '../../nest/src/internal.js';
import type { Incident } from './records/incident.js';
import { Recorder } from './recording/recorder.js';
import { Archive } from './records/archive.js';
import { OutageLog } from './records/outage-log.js';
import { groupRecords, withEachJobOnce } from './summary/group-records.js';
import { OpenJobs } from './summary/open-jobs.js';
import { summarise } from './summary/summarise.js';

const MAX_INCIDENTS = 100;

/** One app's incidents: what this process records, added to what the store has of the others. */
export class Incidents {
  readonly recorder: Recorder;
  readonly archive: Archive | undefined;
  private readonly log: OutageLog;
  private readonly openJobs: OpenJobs;

  constructor(app: FeatureContext<{ store?: Store }>) {
    const { store } = app.settings;
    this.archive = store?.incidents && new Archive(store.incidents);
    this.log = new OutageLog((outage) => this.archive?.saveSoon(outage));
    this.recorder = new Recorder(app, this.log);
    this.openJobs = new OpenJobs(app.get(jobsFeature).queue);
  }

  async list(): Promise<Incident[]> {
    const stored = (await this.archive?.read()) ?? [];
    // This process's own records come last, since they are newer than their stored copies.
    const records = new Map([...stored, ...this.log.records()].map((record) => [record.id, record]));
    const groups = withEachJobOnce(groupRecords([...records.values()]).slice(0, MAX_INCIDENTS));
    const leftovers = groups.flat().flatMap((record) => record.leftovers);
    const tickets = leftovers.flatMap(({ ticket, at }) =>
      ticket === undefined ? [] : [[ticket, at] as const],
    );
    const jobs = await this.openJobs.read(new Map(tickets));
    return groups.map((group) => summarise(group, jobs));
  }
}
