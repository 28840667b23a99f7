// One incident, played against several ways of calling the same dependency.
import { setTimeout as sleep } from 'node:timers/promises';
import { ask, withChildren } from '../../../libs/load/src/child.js';
import { Dependency } from './incident/dependency.js';
import { chartOf, type Played, scoreOf } from './incident/report.js';
import { PHASES, type Trace } from './incident/script.js';
import { SUBJECTS } from './incident/subjects.js';

const CALLER = new URL('incident/caller.js', import.meta.url);
const NAMES = Object.keys(SUBJECTS);

async function playScript(dependencies: readonly Dependency[]): Promise<void> {
  for (const { name, seconds, story } of PHASES) {
    console.log(`${name.padEnd(10)} ${String(seconds).padStart(2)} s  ${story}`);
    await Promise.all([sleep(seconds * 1_000), ...dependencies.map((dependency) => dependency.enter(name))]);
  }
}

const dependencies = await Promise.all(NAMES.map(() => Dependency.start()));
try {
  const [traces] = await withChildren(
    CALLER,
    NAMES.map((subject, index) => [subject, dependencies[index]!.url]),
    (callers) =>
      Promise.all([Promise.all(callers.map(({ child }) => ask<Trace>(child))), playScript(dependencies)]),
  );
  const played = NAMES.map((subject, index): Played => ({
    subject,
    trace: traces[index]!,
    duplicateCharges: dependencies[index]!.duplicateCharges,
  }));
  console.table(Object.fromEntries(played.map((each) => [each.subject, scoreOf(each)])));
  console.log(chartOf(played));
} finally {
  await Promise.all(dependencies.map((dependency) => dependency.stop()));
}
