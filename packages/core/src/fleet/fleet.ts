import type { PolicyState, Runtime } from '../runtime/runtime.js';
import { FleetLink } from './fleet-link.js';
import type { Store } from './store.js';

/** The app's link to its shared store, if it has one. */
export class Fleet implements PolicyState {
  readonly link: FleetLink | undefined;

  constructor({ settings, warnings }: Runtime<{ readonly store?: Store }>) {
    this.link = settings.store && new FleetLink(settings.store, warnings);
  }

  async start(): Promise<void> {
    await this.link?.ready();
  }

  snapshot(): { store: 'up' | 'down' | undefined } {
    return { store: this.link && (this.link.isUp ? 'up' : 'down') };
  }

  dispose(): void {
    this.link?.close();
  }
}
