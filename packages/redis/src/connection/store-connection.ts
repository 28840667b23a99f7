import type { Cluster, Redis } from 'ioredis';
import { runInScope } from '../../../core/src/internal.js';
import { now } from '../../../platform/src/internal.js';
import { OwnConnection } from './own-connection.js';
import { isReadOnlyError } from './read-only.js';
import { type Script, type ScriptArguments, ScriptRunner } from './script-runner.js';
import { SilenceWatch, SilentConnectionError } from './silence-watch.js';

const DRAIN_MS = 1_000;
/** Later than this, the caller may have given up and sent the script that undoes this one, which must come second. */
const RESEND_WITHIN_MS = 500;

/**
 * Runs the store's scripts on the app's client. To reconnect that client would cut or repeat the app's own commands.
 * So when its connection goes silent or leads to a replica, the scripts move to a fallback connection of our own,
 * until the client has left that connection by itself.
 */
export class StoreConnection {
  private readonly onAppClient: ScriptRunner;
  private fallback: { readonly connection: OwnConnection; readonly scripts: ScriptRunner } | undefined;
  private readonly watch = new SilenceWatch(
    () => (this.onAppClient.isWaiting ? [this.appClient] : []),
    () => {
      this.openFallback();
      this.onAppClient.abandon(new SilentConnectionError());
    },
  );

  constructor(private readonly appClient: Redis | Cluster) {
    this.onAppClient = new ScriptRunner(appClient);
    for (const event of ['close', 'ready', 'end']) appClient.on(event, () => void this.closeFallback());
  }

  async run(script: Script, args: ScriptArguments): Promise<unknown> {
    const sentAt = now();
    if (!this.fallback) this.watch.start();
    try {
      return await (this.fallback?.scripts ?? this.onAppClient).run(script, args);
    } catch (error) {
      if (!isReadOnlyError(error)) throw error;
      const fallback = this.openFallback();
      if (now() - sentAt > RESEND_WITHIN_MS) throw error;
      return fallback.run(script, args);
    }
  }

  private openFallback(): ScriptRunner {
    // The connection outlives the request that needed it. Its failures reach the caller of each script.
    this.fallback ??= runInScope(undefined, () => {
      const connection = new OwnConnection(this.appClient, {
        refusedCommand: 'fail',
        onError: () => undefined,
      });
      return { connection, scripts: new ScriptRunner(connection.client) };
    });
    return this.fallback.scripts;
  }

  private async closeFallback(): Promise<void> {
    if (!this.fallback) return;
    const { connection, scripts } = this.fallback;
    this.fallback = undefined;
    await scripts.drain(DRAIN_MS);
    scripts.abandon(new Error('The connection to Redis was closed'));
    connection.close();
  }
}
