import type { Store } from '../../core/src/index.js';
import { IncidentSignals, runInScope } from '../../core/src/internal.js';
import type { WatchedFailure } from '../../ledger/src/internal.js';
import type { Feature, FeatureHooks } from '../../nest/src/internal.js';
import type { Incidents } from './incidents.js';
import * as lazy from './incidents.lazy.js';

/** Records outages. Its code is loaded at the first failure, or when the incidents are first read. */
export const incidentsFeature: Feature<{ load(): Incidents } & FeatureHooks, { store?: Store }> = {
  setUp: (app) => void app.get(incidentsFeature),
  create(app) {
    const { events, dependencies } = app.runtime;
    let incidents: Incidents | undefined;
    const load = (): Incidents => (incidents ??= runInScope(undefined, () => new lazy.Incidents(app)));
    const onFailure = (failure: WatchedFailure): void =>
      events.shield(() => load().recorder.onWatchedFailure(failure));
    dependencies.failureListeners.add(onFailure);
    app.runtime.stateOf(IncidentSignals).listener = (signal) => {
      if (incidents || signal.type !== 'queued') events.shield(() => load().recorder.onSignal(signal));
    };
    return {
      load,
      // The app may close the store's client in its own hooks.
      drain: () => incidents?.archive?.flush(),
      onApplicationShutdown() {
        dependencies.failureListeners.delete(onFailure);
        return incidents?.archive?.close();
      },
    };
  },
};
