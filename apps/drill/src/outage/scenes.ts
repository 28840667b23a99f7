import { setTimeout as sleep } from 'node:timers/promises';
import type { DependencyName } from './clients.js';
import type { Server } from './servers.js';

export interface Stage {
  readonly dependency: DependencyName;
  readonly primary: Server;
  /** Leads new connections to the standby, as when a DNS name moves. Open ones stay where they are. */
  readonly moveAddress: () => void;
}

export interface Scene {
  /** How long traffic flows. The outage begins after the first second. */
  readonly seconds: number;
  /** Whether the app connects through an address that can move. */
  readonly hasStandby?: boolean;
  readonly outage: (stage: Stage) => Promise<void>;
}

async function restart(server: Server, downMs: number): Promise<void> {
  await Promise.all([server.shutDown(), sleep(downMs)]);
  await server.startAgain();
}

/** In this order, since a failover leaves the primary of no more use. */
export const SCENES = {
  // Each is within the time for which connections are held: 1 s for HTTP, and 3 s for a database.
  restart: {
    seconds: 8,
    outage: ({ dependency, primary }) => restart(primary, dependency === 'http' ? 600 : 1_200),
  },
  'long-restart': { seconds: 15, outage: ({ primary }) => restart(primary, 8_000) },
  freeze: {
    seconds: 20,
    async outage({ primary }) {
      primary.freeze();
      await sleep(12_000);
      primary.thaw();
    },
  },
  failover: {
    seconds: 8,
    hasStandby: true,
    async outage({ primary, moveAddress }) {
      moveAddress();
      await primary.demote();
    },
  },
} satisfies Record<string, Scene>;

export type SceneName = keyof typeof SCENES;
