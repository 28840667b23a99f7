import { it } from 'vitest';
import { ADAPTERS, expectACrashToBeFound } from './in-another-runner.mjs';

for (const Adapter of ADAPTERS)
  it(`finds a promise that nobody awaits, on ${Adapter.name}`, { timeout: 60_000 }, () =>
    expectACrashToBeFound(Adapter),
  );
