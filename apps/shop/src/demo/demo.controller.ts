import { Controller, Get, Param, Post } from '@nestjs/common';
import { ApplicationException } from 'nestjs-breakwater';
import type { FlakyServer } from '../../../../libs/flaky-server/src/index.js';
import { Dependencies, DEPENDENCY_NAMES } from './dependencies.js';

const MOODS = new Map<string, (server: FlakyServer) => unknown>([
  ['healthy', (server) => server.always('healthy')],
  ['flaky', (server) => server.always(() => (server.calls % 3 === 0 ? 'healthy' : 503))],
  ['slow', (server) => server.always({ delayMs: 5_000 })],
  ['dead', (server) => server.stop()],
]);

/** Ways to make things go wrong. */
@Controller('demo')
export class DemoController {
  constructor(private readonly dependencies: Dependencies) {}

  @Get()
  controls(): string {
    const button = (name: string, mood: string): string =>
      `<button formaction="/demo/${name}/${mood}">${mood}</button>`;
    const rows = DEPENDENCY_NAMES.map(
      (name) => `<p>${[...MOODS.keys()].map((mood) => button(name, mood)).join(' ')} ${name}</p>`,
    );
    return `<!doctype html><title>Break the shop</title><h1>Break the shop</h1>
      <p>Press a button, and watch <a href="/breakwater" target="_blank">the dashboard</a>.</p>
      <form method="post" target="answer">${rows.join('')}</form><iframe name="answer" title="Answer" height="60"></iframe>`;
  }

  @Post(':dependency/:mood')
  async setMood(@Param('dependency') dependency: string, @Param('mood') mood: string): Promise<object> {
    const name = DEPENDENCY_NAMES.find((known) => known === dependency);
    const apply = MOODS.get(mood);
    if (!name || !apply) {
      const usage = `/demo/{${DEPENDENCY_NAMES.join(',')}}/{${[...MOODS.keys()].join(',')}}`;
      throw new ApplicationException('UNKNOWN_MOOD', `Use ${usage}`, { status: 404 });
    }
    await this.dependencies[name].listen();
    await apply(this.dependencies[name]);
    return { [name]: mood };
  }

  @Get('bug')
  bug(): number {
    const coupons = new Map<string, { percent: number }>();
    return coupons.get('SPRING')!.percent;
  }
}
