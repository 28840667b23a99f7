import { rmSync } from 'node:fs';
import { MongoClient } from 'mongodb';
import { freePort } from '../../servers/src/free-port.js';
import { serverHome } from '../../servers/src/server-home.js';
import { kill, launch, type RunningServer, untilListening } from '../../servers/src/server-process.js';
import { until } from './fixtures.js';
import { describeWith } from './programs.js';

export const describeWithMongodb = describeWith('mongod', 'install MongoDB as .ci/run does');

/** A new replica set of one member, which transactions need, with its test commands on. */
export async function startMongodb(): Promise<RunningServer & { readonly url: string }> {
  const { directory, options } = serverHome('mongodb');
  const port = await freePort();
  const settings = ['enableTestCommands=1', 'diagnosticDataCollectionEnabled=false'];
  const args = [
    '--dbpath',
    directory,
    '--port',
    String(port),
    '--bind_ip',
    '127.0.0.1',
    '--nounixsocket',
    '--replSet',
    'test',
  ];
  const server = launch(
    'mongod',
    [...args, ...settings.flatMap((each) => ['--setParameter', each])],
    options,
  );
  await untilListening(port, server);

  const url = `mongodb://127.0.0.1:${port}/test?directConnection=true&w=1`;
  const client = new MongoClient(url);
  const admin = client.db('admin');
  await admin.command({ replSetInitiate: { _id: 'test', members: [{ _id: 0, host: `127.0.0.1:${port}` }] } });
  await until(async () => (await admin.command({ hello: 1 })).isWritablePrimary as boolean);
  await client.close();
  return {
    port,
    url,
    async stop() {
      await kill(server);
      rmSync(directory, { recursive: true, force: true });
    },
  };
}
