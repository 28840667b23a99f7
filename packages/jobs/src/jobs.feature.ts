import type { Feature } from '../../nest/src/internal.js';
import { DeadLetters } from './dead-letters.js';
import { JobsLifecycle } from './jobs-lifecycle.js';
import { type Jobs, jobsOption } from './jobs.js';

/** The app's queue. Its code comes with the `jobs` option, from the `/jobs` entry. */
export const jobsFeature: Feature<JobsLifecycle, { jobs?: Jobs }> = {
  options: { jobs: jobsOption },
  providers: [{ provide: DeadLetters, useFactory: (app) => app.get(jobsFeature).deadLetters }],
  setUp: (app) => void app.get(jobsFeature),
  create: ({ settings, runtime, reporter, binder }) =>
    new JobsLifecycle(settings.jobs?.attach({ runtime, reporter }), binder),
};
