// An app with no decorator under steady traffic, through real restarts, freezes and failovers. It fails if a target is missed.
// `--dependency postgres` and `--scene freeze` choose what is played, and `--patience 10` how many seconds a client waits.
import { parseArgs } from 'node:util';
import { withChildren } from '../../../libs/load/src/child.js';
import { type Played, playScene, type Setting, VARIANTS } from './outage/play-scene.js';
import { missesOf, tableOf, titleOf } from './outage/report.js';
import { SCENES } from './outage/scenes.js';
import { type Server, SERVERS } from './outage/servers.js';
import { inParallel } from './twice/crew.js';

const APP = new URL('outage/app.js', import.meta.url);
/** Each dependency has its own routes and servers. More at once would make the apps wait for a small machine's CPU. */
const DEPENDENCIES_AT_ONCE = 2;

const { values } = parseArgs({
  options: {
    dependency: { type: 'string', multiple: true },
    scene: { type: 'string', multiple: true },
    patience: { type: 'string', default: '6' },
  },
});

function choose<Name extends string>(option: 'dependency' | 'scene', from: Record<Name, unknown>): Name[] {
  const names = Object.keys(from) as Name[];
  const unknown = values[option]?.find((name) => !names.includes(name as Name));
  if (unknown) throw new Error(`There is no ${option} "${unknown}"; choose among ${names.join(', ')}.`);
  return names.filter((name) => values[option]?.includes(name) ?? true);
}

const [dependencies, scenes] = [choose('dependency', SERVERS), choose('scene', SCENES)];
const patienceMs = Number(values.patience) * 1_000;
if (!(patienceMs > 0)) throw new Error(`--patience is "${values.patience}"; use a number of seconds.`);

const running: Server[] = [];
async function start(dependency: keyof typeof SERVERS): Promise<Server> {
  const server = await SERVERS[dependency]();
  running.push(server);
  return server;
}

async function playAll(appPorts: readonly number[]): Promise<Played[]> {
  const settings: Setting[] = [];
  for (const dependency of dependencies) {
    const [primary, standby] = [await start(dependency), await start(dependency)];
    settings.push({ dependency, primary, standby, appPorts, patienceMs });
  }

  const played = settings.map((): Played[] => []);
  await inParallel(settings.length, DEPENDENCIES_AT_ONCE, async (index) => {
    for (const scene of scenes) played[index]!.push(await playScene(scene, settings[index]!));
  });
  return played.flat();
}

try {
  const played = await withChildren<number, Played[]>(
    APP,
    VARIANTS.map((variant) => [variant]),
    (apps) => playAll(apps.map(({ greeting }) => greeting)),
  );
  console.log(tableOf(played));
  const misses = played.flatMap((each) => missesOf(each).map((miss) => `${titleOf(each)}: ${miss}.`));
  for (const miss of misses) console.error(miss);
  process.exitCode = misses.length > 0 ? 1 : 0;
} finally {
  await Promise.all(running.map((server) => server.stop()));
}
