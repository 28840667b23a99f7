import type { LoggerService } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { DEPENDENCY_NAMES } from '../demo/dependencies.js';
import { ShopModule } from '../shop.module.js';
import { Guide } from './guide.js';
import { STOPS } from './stops.js';

interface LogEntry {
  readonly request_id?: string;
  readonly error?: { readonly name: string; readonly message: string };
}

/** One line per logged failure, so that the log does not bury the tour. */
function briefLogger(print: (line: string) => void): LoggerService {
  const error = (entry: LogEntry): void =>
    print(
      `   log: ${entry.error ? `${entry.error.name}: ${entry.error.message} [${entry.request_id}]` : JSON.stringify(entry)}`,
    );
  return { error, log: () => undefined, warn: () => undefined };
}

export async function playTour(print: (line: string) => void): Promise<void> {
  for (const sheds of [false, true]) await playInShop(sheds, print);
  print('\nTo try it yourself with curl: npm run serve');
}

/** Starts the shop and its dependencies on free ports, plays the stops that are meant for it, and closes them. */
async function playInShop(sheds: boolean, print: (line: string) => void): Promise<void> {
  const app = await NestFactory.create(ShopModule.register({ sheds }), {
    logger: briefLogger(print),
    abortOnError: false,
  });
  await app.listen(0, '127.0.0.1');
  const guide = new Guide(app, await app.getUrl(), print);
  guide.resilience.events$.subscribe((event) => {
    if (event.type === 'retry')
      guide.say(`· attempt ${event.attempt} failed; retrying in ${event.delayMs} ms`);
    if (event.type === 'retry-withheld') guide.say(`· no retry (${event.reason})`);
    if (event.type === 'circuit') guide.say(`· the ${event.policy} circuit is now ${event.to}`);
  });

  try {
    for (const [index, stop] of STOPS.entries()) {
      if ((stop.sheds ?? false) !== sheds) continue;
      for (const name of DEPENDENCY_NAMES) guide.dependencies[name].reset();
      print(`\n${index + 1}. ${stop.title}`);
      await stop.play(guide);
    }
  } finally {
    await app.close();
  }
}
