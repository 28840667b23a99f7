import { once } from 'node:events';
import { Agent, createServer, get } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { inVirtualTime } from '../virtual/virtual-time.js';
import { type Limit, type PhaseScore, playScene } from './play-scene.js';
import type { QueueingDependency } from './queueing-dependency.js';
import type { Scene } from './scenes.js';

export type Player = (scene: Scene, limit: Limit, seed: number) => Promise<PhaseScore[]>;

export const playVirtually: Player = (scene, limit, seed) =>
  inVirtualTime(seed, (runUntil) => {
    const send = (dependency: QueueingDependency, signal: AbortSignal): Promise<unknown> =>
      Promise.race([dependency.serve(), once(signal, 'abort')]);
    return playScene(scene, limit, { runUntil, send }, seed);
  });

/** In real time, with each call an HTTP request on loopback. */
export const playOnSockets: Player = async (scene, limit, seed) => {
  let served: QueueingDependency;
  const server = createServer((_request, response) => void served.serve().then(() => response.end()));
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4_096 }), 'listening');
  const { port } = server.address() as AddressInfo;
  const [agent, startedAt] = [new Agent({ keepAlive: true }), Date.now()];
  const runUntil = async (at: number): Promise<void> => {
    if (startedAt + at > Date.now()) await sleep(startedAt + at - Date.now());
  };
  const send = (dependency: QueueingDependency, signal: AbortSignal): Promise<unknown> => {
    served = dependency;
    return new Promise((resolve, reject) => {
      get({ host: '127.0.0.1', port, agent, signal }, (answer) => answer.resume().on('end', resolve)).on(
        'error',
        reject,
      );
    });
  };
  try {
    return await playScene(scene, limit, { runUntil, send }, seed);
  } finally {
    agent.destroy();
    server.close();
  }
};
