import { FlakyServer, type Reply, type SeenRequest } from '../../../../libs/servers/src/flaky-server.js';

export const DEPENDENCY_NAMES = ['payments', 'inventory', 'recommendations', 'mail'] as const;

export type DependencyName = (typeof DEPENDENCY_NAMES)[number];

function charge({ body }: SeenRequest): Reply {
  const { card } = JSON.parse(body) as { card: string };
  return card === 'declined' ? { status: 402 } : { status: 201, body: { chargeId: 'ch_1' } };
}

/** The services that the shop calls, as real HTTP servers on loopback. */
export class Dependencies {
  private constructor(
    readonly payments: FlakyServer,
    readonly inventory: FlakyServer,
    readonly recommendations: FlakyServer,
    readonly mail: FlakyServer,
  ) {}

  static async start(): Promise<Dependencies> {
    return new Dependencies(
      await FlakyServer.start(charge),
      await FlakyServer.start(() => ({ body: { available: 12, priceCents: 2_500 } })),
      await FlakyServer.start(() => ({ body: ['teapot', 'tea towel'] })),
      await FlakyServer.start(),
    );
  }

  async onApplicationShutdown(): Promise<void> {
    await Promise.all(DEPENDENCY_NAMES.map((name) => this[name].stop()));
  }
}
