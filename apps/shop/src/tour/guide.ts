import type { INestApplication } from '@nestjs/common';
import { ResilienceService } from 'nestjs-breakwater';
import { Dependencies, type DependencyName } from '../demo/dependencies.js';

/** Sends real requests to the shop, and prints what came of them. */
export class Guide {
  readonly dependencies: Dependencies;
  readonly resilience: ResilienceService;

  constructor(
    app: INestApplication,
    private readonly url: string,
    private readonly print: (line: string) => void,
  ) {
    this.dependencies = app.get(Dependencies);
    this.resilience = app.get(ResilienceService);
  }

  async send(path: string, body?: object): Promise<{ status: number; text: string }> {
    const answer = await this.ask(path, body);
    this.say(`${body ? 'POST' : 'GET'} ${path} → ${answer.status} ${answer.text}`);
    return answer;
  }

  /** Sends without printing. */
  async ask(path: string, body?: object): Promise<{ status: number; text: string }> {
    const request = body && {
      method: 'POST',
      headers: { 'content-type': 'application/json' },
      body: JSON.stringify(body),
    };
    const response = await fetch(this.url + path, request);
    return { status: response.status, text: await response.text() };
  }

  tellCalls(name: DependencyName): void {
    const { calls } = this.dependencies[name];
    this.say(`${name} saw ${calls} ${calls === 1 ? 'call' : 'calls'}`);
  }

  say(line: string): void {
    this.print(`   ${line}`);
  }
}
