import type { Jobs } from '../../durable/src/internal.js';
import { option } from '../../options/src/internal.js';
import { read } from '../../platform/src/internal.js';

export type { Jobs };

export const jobsOption = option(
  'use bullJobs({ connection, prefix }) from nestjs-breakwater/jobs, or postgresJobs from nestjs-breakwater/postgres',
  (input) => (typeof read(input, 'attach') === 'function' ? (input as Jobs) : undefined),
);
