import { Controller, Get, Param, Post, Redirect } from '@nestjs/common';
import { ApplicationException } from 'nestjs-breakwater';
import type { FlakyServer } from '../../../../libs/servers/src/flaky-server.js';
import { controlPage } from './control-page.js';
import { Dependencies, DEPENDENCY_NAMES } from './dependencies.js';

const MOODS = new Map<string, (server: FlakyServer) => unknown>([
  ['healthy', (server) => server.always('healthy')],
  ['flaky', (server) => server.always(() => (server.calls % 3 === 0 ? 'healthy' : 503))],
  ['slow', (server) => server.always({ delayMs: 5_000 })],
  ['dead', (server) => server.stop()],
]);

/** Ways to make things go wrong. */
@Controller()
export class DemoController {
  private readonly moods = new Map<string, string>(DEPENDENCY_NAMES.map((name) => [name, 'healthy']));

  constructor(private readonly dependencies: Dependencies) {}

  @Get()
  @Redirect('/demo')
  home(): void {}

  @Get('demo')
  controls(): string {
    return controlPage(this.moods, [...MOODS.keys()]);
  }

  @Post('demo/page/:dependency/:mood')
  @Redirect('/demo', 303)
  async press(@Param('dependency') dependency: string, @Param('mood') mood: string): Promise<void> {
    await this.setMood(dependency, mood);
  }

  @Post('demo/:dependency/:mood')
  async setMood(@Param('dependency') dependency: string, @Param('mood') mood: string): Promise<object> {
    const name = DEPENDENCY_NAMES.find((known) => known === dependency);
    const apply = MOODS.get(mood);
    if (!name || !apply) {
      const usage = `/demo/{${DEPENDENCY_NAMES.join(',')}}/{${[...MOODS.keys()].join(',')}}`;
      throw new ApplicationException('UNKNOWN_MOOD', `Use ${usage}`, { status: 404 });
    }
    await this.dependencies[name].listen();
    await apply(this.dependencies[name]);
    this.moods.set(name, mood);
    return { [name]: mood };
  }

  @Get('demo/bug')
  bug(): number {
    const coupons = new Map<string, { percent: number }>();
    return coupons.get('SPRING')!.percent;
  }
}
