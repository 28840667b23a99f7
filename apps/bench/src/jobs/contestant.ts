// One queue in a process of its own. Arguments: its name, the URL, the server's process id, and the workloads.
import { setTimeout as sleep } from 'node:timers/promises';
import { CONCURRENCY, type OpenQueue, PLAN_STEPS, type Workload } from './queue.js';
import { cpuTimeOf } from './server-cpu.js';

const COUNTS = { job: 5_000, plan: 1_000 };
/** Long enough for the results of the last jobs to be stored. */
const SETTLE_MS = 300;

/** The CPU time of one job or plan, in microseconds. */
export interface Cost {
  readonly process: number;
  readonly server: number;
}

const [name, url, serverPid, ...workloads] = process.argv.slice(2) as [string, string, string, ...Workload[]];
let onWork: (() => void) | undefined;
const { open } = (await import(`./queues/${name}.js`)) as { open: OpenQueue };
const queue = await open(url, async () => (onWork?.(), { ok: true }));

async function costOf(workload: Workload): Promise<Cost> {
  const count = COUNTS[workload];
  let [unsubmitted, callsLeft] = [count, count * (workload === 'plan' ? PLAN_STEPS.length : 1)];
  const done = new Promise<void>((resolve) => (onWork = () => --callsLeft === 0 && resolve()));
  const [serverBefore, processBefore] = [cpuTimeOf(serverPid), process.cpuUsage()];
  const submitAll = async (): Promise<void> => {
    while (unsubmitted-- > 0) await queue.submit(workload, { orderId: unsubmitted, sku: 'kettle' });
  };
  await Promise.all([done, ...Array.from({ length: CONCURRENCY }, submitAll)]);
  await sleep(SETTLE_MS);
  if (callsLeft !== 0) throw new Error(`${name} made ${-callsLeft} calls too many`);
  const { user, system } = process.cpuUsage(processBefore);
  return { process: (user + system) / count, server: (cpuTimeOf(serverPid) - serverBefore) / count };
}

const costs: Partial<Record<Workload, Cost>> = {};
for (const workload of workloads) {
  // The first round only warms up.
  await costOf(workload);
  costs[workload] = await costOf(workload);
}
await queue.close();
console.log(JSON.stringify(costs));
