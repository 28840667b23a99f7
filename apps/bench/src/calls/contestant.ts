// One subject in a process of its own. Each message is a turn, answered with the CPU time per call.
import { type Scenario, SCENARIOS, type Subject } from './scenarios.js';

const TURN_MS = 200;
const BATCH = 2_000;

const [library = '', title = ''] = process.argv.slice(2);
const scenario = SCENARIOS[title]!;
const { create } = (await import(`./subjects/${library}.js`)) as {
  create: (scenario: Scenario) => Subject | undefined | Promise<Subject>;
};
const subject = await create(scenario);
const { inFlight = 1, isOpen } = scenario;
const expectsRefusal = isOpen === true && library !== 'bare';

/** A subject that skipped the work, or answered from its fallback, would look fast. */
async function repeat(call: Subject, times: number): Promise<void> {
  for (let input = 0; input < times; input++) {
    let result: unknown;
    try {
      result = await call(input);
    } catch (error) {
      if (expectsRefusal) continue;
      throw error;
    }
    if (expectsRefusal || result !== input + 1)
      throw new Error(`${library} gave a wrong result in "${title}"`);
  }
}

async function nanosecondsPerCall(call: Subject): Promise<number> {
  const before = process.cpuUsage();
  let calls = 0;
  for (const end = performance.now() + TURN_MS; performance.now() < end; calls += BATCH)
    await Promise.all(Array.from({ length: inFlight }, () => repeat(call, BATCH / inFlight)));
  const { user, system } = process.cpuUsage(before);
  return ((user + system) * 1_000) / calls;
}

process.on('message', () => void nanosecondsPerCall(subject!).then((cost) => process.send!(cost)));
process.send!(subject !== undefined);
