import type { ModulesContainer } from '@nestjs/core';
import type { Propagation } from '../../../core/src/internal.js';
import { namesOf, type Stop } from '../../../platform/src/internal.js';
import { classOf, objectsHeldIn, registrationsIn } from '../compat/providers.js';
import { propagations } from '../transports/enter-message.js';
import { propagateThroughProxy } from './client-headers.js';
import { propagateThroughGrpc } from './grpc-headers.js';

/** Applies `propagate` to the app's message handlers, and to the Nest clients that its providers hold. */
export class Propagator {
  private readonly clients = new WeakSet<object>();
  private readonly stops: (Stop | undefined)[] = [];

  constructor(
    private readonly propagation: Propagation,
    private readonly modules: ModulesContainer,
  ) {
    for (const controller of registrationsIn(modules, ['controllers']))
      propagations.set(classOf(controller) ?? {}, propagation);
  }

  stop(): void {
    for (const stop of this.stops.splice(0)) stop?.();
  }

  findClients(): void {
    if (!this.propagation.isOn) return;
    for (const object of objectsHeldIn(this.modules)) {
      if (this.clients.has(object) || !Object.hasOwn(object, 'routingMap')) continue;
      this.clients.add(object);
      const names = namesOf(object);
      if (names.includes('ClientGrpcProxy')) this.stops.push(propagateThroughGrpc(object, this.propagation));
      else if (names.includes('ClientProxy'))
        this.stops.push(...propagateThroughProxy(object, this.propagation));
    }
  }
}
