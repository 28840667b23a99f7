import { type Behaviour, FlakyServer, type SeenRequest } from '../../../../libs/servers/src/flaky-server.js';
import type { PhaseName } from './script.js';

const BEHAVIOURS: Record<Exclude<PhaseName, 'dead'>, (luck: number) => Behaviour> = {
  healthy: () => ({ delayMs: 20 }),
  flaky: (luck) => (luck < 0.1 ? 503 : luck < 0.2 ? 'reset' : { delayMs: 20 }),
  slow: (luck) => ({ delayMs: luck < 0.6 ? 8_000 : 20 }),
  recovering: () => ({ delayMs: 200 }),
};

/** A service that takes reads and charges, and fails as the script says. Each one has the same run of luck. */
export class Dependency {
  duplicateCharges = 0;
  private readonly charged = new Set<string>();
  private seed = 1;

  private constructor(private readonly server: FlakyServer) {}

  static async start(): Promise<Dependency> {
    return new Dependency(await FlakyServer.start());
  }

  get url(): string {
    return this.server.url;
  }

  async enter(phase: PhaseName): Promise<void> {
    if (phase === 'dead') return this.stop();
    this.server.always((request) => this.serve(request, BEHAVIOURS[phase](this.nextLuck())));
    await this.server.listen();
  }

  stop(): Promise<void> {
    return this.server.stop();
  }

  private serve({ method, url }: SeenRequest, behaviour: Behaviour): Behaviour {
    if (method === 'POST' && behaviour !== 503) {
      if (this.charged.has(url)) this.duplicateCharges += 1;
      this.charged.add(url);
    }
    return behaviour;
  }

  private nextLuck(): number {
    this.seed = (this.seed * 48_271) % 2_147_483_647;
    return this.seed / 2_147_483_647;
  }
}
