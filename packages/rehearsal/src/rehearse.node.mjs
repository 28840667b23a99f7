import { it } from 'node:test';
import { ADAPTERS, expectACrashToBeFound } from './in-another-runner.mjs';

for (const Adapter of ADAPTERS)
  void it(`finds a promise that nobody awaits, on ${Adapter.name}`, () => expectACrashToBeFound(Adapter));
