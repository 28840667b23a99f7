import { execFile, execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, createWriteStream, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { appendFile, open as openFile } from 'node:fs/promises';
import { connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { finished } from 'node:stream/promises';
import { promisify } from 'node:util';
import mqttClient from 'mqtt';
import { effect } from 'nestjs-breakwater';

/** A protocol of our own: a line is a write, and is answered with a line. */
async function startLineServer(atEnd) {
  const [received, sockets] = [[], new Set()];
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.on('error', () => undefined));
    createInterface(socket).on('line', (line) => received.push(line) && socket.write('ok\n'));
  });
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4_096 }), 'listening');
  atEnd(() => [server.close(), sockets.forEach((socket) => socket.destroy())]);
  return { port: server.address().port, arrived: () => received };
}

async function sendOnNewSocket(port, id) {
  const socket = connect(port, '127.0.0.1');
  await once(socket, 'connect');
  await once(socket.end(`${id}\n`), 'data');
}

export const unwatchedClients = {
  names: [
    'an open socket',
    'a new socket',
    'a socket in effect()',
    'mqtt',
    'a file',
    'a file, synchronously',
    'a file handle',
    'a file stream',
    'a child process',
    'a synchronous child process',
  ],
  async start(atEnd, { deadPort, mqtt }) {
    const { port, arrived } = await startLineServer(atEnd);
    const [open, waiting] = [connect({ port, host: '127.0.0.1', noDelay: true }), []];
    createInterface(open).on('line', () => waiting.shift()());
    atEnd(() => open.destroy());

    const [client, published] = [await mqttClient.connectAsync(`mqtt://127.0.0.1:${mqtt.port}`), []];
    atEnd(() => client.endAsync(true));
    await client.on('message', (_topic, id) => published.push(String(id))).subscribeAsync('marks');

    const directory = mkdtempSync(join(tmpdir(), 'breakwater-marks-'));
    const file = join(directory, 'marks');
    writeFileSync(file, '');
    atEnd(() => rmSync(directory, { recursive: true }));
    const inFile = () => readFileSync(file, 'utf8').split('\n');
    const echo = (id) => ['sh', ['-c', 'echo "$0" >> "$1"', id, file]];

    return {
      'an open socket': {
        write: (id) => new Promise((resolve) => waiting.push(resolve) && open.write(`${id}\n`)),
        arrived,
      },
      'a new socket': {
        write: (id) => sendOnNewSocket(port, id),
        arrived,
        refused: () => sendOnNewSocket(deadPort, 'never'),
      },
      'a socket in effect()': {
        write: (id) => effect(() => sendOnNewSocket(port, id)),
        arrived,
        refused: () => effect(() => new Promise(setImmediate).then(() => sendOnNewSocket(deadPort, 'never'))),
      },
      mqtt: { write: (id) => client.publishAsync('marks', id, { qos: 1 }), arrived: () => published },
      'a file': { write: (id) => appendFile(file, `${id}\n`), arrived: inFile },
      'a file, synchronously': { write: async (id) => appendFileSync(file, `${id}\n`), arrived: inFile },
      'a file handle': {
        async write(id) {
          const handle = await openFile(file, 'a');
          await handle.write(`${id}\n`).finally(() => handle.close());
        },
        arrived: inFile,
      },
      'a file stream': {
        write: (id) => finished(createWriteStream(file, { flags: 'a' }).end(`${id}\n`)),
        arrived: inFile,
      },
      'a child process': { write: (id) => promisify(execFile)(...echo(id)), arrived: inFile },
      'a synchronous child process': { write: async (id) => execFileSync(...echo(id)), arrived: inFile },
    };
  },
};
