import {
  addressOfUrl,
  type EndCall,
  type StepMarker,
  mayHaveRun,
  onlyOnce,
  type Remote,
  type Step,
  toHostAndPort,
} from '../../../ledger/src/internal.js';
import { declaring, namesOf, read, readText } from '../../../platform/src/internal.js';
import { CONNECTING } from '../base/connection-steps.js';
import type { Watch } from '../base/watch.js';
import type { Watcher } from '../base/watcher.js';

interface Observer {
  next(value: unknown): void;
  error(error: unknown): void;
  complete(): void;
}

interface Subscription {
  unsubscribe(): void;
}

/** The part of an RxJS Observable that is used here. */
interface Source {
  readonly constructor: new (subscribe: (subscriber: Observer) => () => void) => Source;
  subscribe(observer: Observer): Subscription;
}

/** Nest's client of any transport. Its ESM build is found through the app's providers. */
export const clientProxyWatcher: Watcher = {
  name: 'ClientProxy',
  files: [
    {
      package: '@nestjs/microservices',
      majors: [11, 12],
      path: /^client\/client-proxy\.js$/,
      watch: (exports, watch) => watchProxy(read(exports, 'ClientProxy', 'prototype'), watch),
    },
  ],
  inspect(object, watch) {
    if (!Object.hasOwn(object, 'routingMap') || !namesOf(object).includes('ClientProxy')) return;
    watchProxy(declaring(Object.getPrototypeOf(object), 'normalizePattern'), watch);
    watch.stateOf(Sending).watchConnect(object);
  },
};

function watchProxy(prototype: unknown, watch: Watch): void {
  const [{ context }, sending] = [watch, watch.stateOf(Sending)];

  // An event is sent at the call, whether or not anyone subscribes.
  watch.wrap(prototype, 'emit', (client, args, emit) => {
    if (!context.ledger() && !remoteOf(client)) return emit.apply(client, args);
    const packet = sending.packet(client, 'an event', args[0]);
    const source = sending.begin(client, packet, () => emit.apply(client, args)) as Source;
    source.subscribe(packet);
    return new source.constructor((subscriber) => {
      const subscription = context.hide(subscribing(source, subscriber, packet));
      return () => subscription.unsubscribe();
    });
  });

  // A message is sent at each subscription.
  watch.wrap(prototype, 'send', (client, args, send) => {
    const source = send.apply(client, args) as Source;
    return new source.constructor((subscriber) => {
      const packet = sending.packet(client, 'a message', args[0]);
      const subscription = sending.begin(client, packet, subscribing(source, subscriber, packet));
      return () => {
        packet.complete();
        context.hide(() => subscription.unsubscribe());
      };
    });
  });

  /** Gives the function that subscribes. The subscriber's own code runs in the context that is current now. */
  function subscribing(source: Source, subscriber: Observer, packet: Packet): () => Subscription {
    const observer: Observer = {
      next: context.bind((value) => subscriber.next(value), packet.next),
      error: context.bind((error) => subscriber.error(error), packet.error),
      complete: context.bind(() => subscriber.complete(), packet.complete),
    };
    return () => source.subscribe(observer);
  }
}

/** The other transports show through the watchers of their own clients. */
function remoteOf(client: object): Remote | undefined {
  const names = namesOf(client);
  const urlIn = (option: string): string =>
    readText(client, 'options', option) ?? readText(client, 'options', option, 0) ?? 'localhost';
  if (names.includes('ClientTCP'))
    return { kind: 'nest-tcp', address: toHostAndPort(read(client, 'host'), read(client, 'port')) };
  if (names.includes('ClientNats')) return { kind: 'nats', address: addressOfUrl(urlIn('servers'), 4222) };
  return names.includes('ClientMqtt')
    ? { kind: 'mqtt', address: addressOfUrl(urlIn('url'), 1883) }
    : undefined;
}

/** One message or event. Its step ends before the app gets the outcome. */
class Packet implements Observer, StepMarker {
  private wasNotSent = false;

  constructor(
    private readonly step: Step | undefined,
    private readonly endCall: EndCall | undefined,
  ) {}

  readonly next = (_value?: unknown): void => this.complete();
  readonly complete = (): void => {
    this.endCall?.(undefined);
    this.step?.finish();
  };
  readonly error = (error: unknown): void => {
    this.endCall?.(error);
    this.step?.finish(error, !this.wasNotSent && mayHaveRun(error));
  };

  noteNotSent(): void {
    this.wasNotSent = true;
  }
}

class Sending {
  /** The packet whose sending is beginning at this moment. */
  private beginning: Packet | undefined;

  constructor(private readonly watch: Watch) {}

  packet(client: object, seen: string, pattern: unknown): Packet {
    const target = typeof pattern === 'string' ? pattern : undefined;
    const [statement, remote] = [{ kind: 'write', seen, target } as const, remoteOf(client)];
    return new Packet(
      this.watch.step(statement, 'write'),
      onlyOnce(remote && this.watch.recordCall({ remote, statement })),
    );
  }

  begin<Result>(client: object, packet: Packet, send: () => Result): Result {
    this.watchConnect(client);
    this.beginning = packet;
    try {
      return this.watch.context.hide(send, packet);
    } finally {
      this.beginning = undefined;
    }
  }

  watchConnect(client: object): void {
    const { watch } = this;
    watch.wrap(declaring(Object.getPrototypeOf(client), 'connect'), 'connect', (self, args, connect) => {
      const [packet, step] = [this.beginning, watch.step(CONNECTING, 'connecting')];
      this.beginning = undefined;
      if (!packet && !step) return connect.apply(self, args);
      return watch.run(self, args, connect, (error) => {
        // Nest connects first, and sends nothing if that fails, whatever the error looks like.
        if (error) packet?.noteNotSent();
        step?.finish(error);
      });
    });
  }
}
