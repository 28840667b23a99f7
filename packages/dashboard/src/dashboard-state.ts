import { Inject, Injectable } from '@nestjs/common';
import { FleetChannel, ResilienceService } from '../../module/src/index.js';
import type { IncidentList } from './api/incidents.js';
import type { DashboardData } from './api/payload.js';
import { sumOf } from './fleet/aggregate.js';
import { cardsOf } from './fleet/cards.js';
import { processesOf } from './fleet/process.js';
import { consumersOf, failuresOf, protectionsOf, serverErrorsOf, systemsOf } from './fleet/tables.js';
import { Recorder } from './local/recorder.js';
import type { PageQuery } from './page-query.js';
import { QueueView } from './queue-view.js';
import { RefreshingCache } from './refreshing-cache.js';

/** Collects what the page shows. */
@Injectable()
export class DashboardState {
  private readonly incidents = new RefreshingCache<Omit<IncidentList, 'now'>>(900, { isAway: true });

  constructor(
    @Inject(ResilienceService) private readonly resilience: ResilienceService,
    @Inject(Recorder) private readonly recorder: Recorder,
    @Inject(FleetChannel) private readonly channel: FleetChannel,
    @Inject(QueueView) private readonly queue: QueueView,
  ) {}

  async view(query: PageQuery): Promise<Omit<DashboardData, 'hasActions'>> {
    // A filter that was left on must not hide what is searched for.
    const search = { id: query.search.toLowerCase(), dependency: query.search ? '' : query.dependency };
    if (search.id || search.dependency) this.recorder.searchFleet(search);
    const { checks, findings } = this.recorder.audit();
    const [fleet, deadLetters, incidents] = await Promise.all([
      this.channel.read(),
      this.queue.read(query),
      this.incidents.read('all', async () => ({ rows: await this.resilience.incidents() })),
    ]);
    const [live, gone] = processesOf(fleet);
    const dependencies = await cardsOf(live);
    const failing = new Set(dependencies.flatMap(({ failingIn }) => failingIn));
    return {
      servedBy: live[0]!.name,
      processes: live
        .map(({ id, name, recording }) => ({
          id,
          name,
          isFailing: failing.has(name),
          isRecorded: !!recording,
        }))
        .toSorted((a, b) => a.name.localeCompare(b.name)),
      gone: gone.map(({ id, name, ageMs }) => ({ id, name, ageMs })),
      isCutOff: fleet.isCutOff,
      store: live[0]!.snapshot.store,
      faults: [...new Set(live.flatMap(({ snapshot }) => snapshot.faults))],
      outbox: live.find(({ snapshot }) => snapshot.outbox)?.snapshot.outbox,
      shed: sumOf(live, ({ recording }) => recording?.shed ?? 0),
      faultyAnswers: serverErrorsOf(live),
      protections: protectionsOf(live),
      incidents: { ...incidents, now: Date.now() },
      consumers: consumersOf(live),
      systems: systemsOf(live),
      dependencies,
      isSearch: search.id !== '',
      failures: failuresOf(live, gone, search),
      deadLetters,
      audit: { checks, findings },
    };
  }
}
