// Nest's gRPC client makes a stub for each service, and all the stub's calls are made by its channel.
import { Propagation } from '../../../core/src/internal.js';
import { hostInGrpcTarget } from '../../../ledger/src/internal.js';
import { read, type Stop, wrap } from '../../../platform/src/internal.js';

/** So that our own timer comes first, and a retry is not begun in the last moment. */
const MARGIN_MS = 10;

interface Stub {
  readonly constructor: { readonly service?: Readonly<Record<string, Definition>> };
  getChannel(): { getTarget(): string };
}

interface Definition {
  readonly path: string;
  readonly requestStream: boolean;
  readonly responseStream: boolean;
}

interface Metadata {
  clone(): Metadata;
  get(name: string): readonly unknown[];
  set(name: string, value: string): void;
}

/** Makes a `ClientGrpc` send the request id and a real deadline, to a host in `to`. */
export function propagateThroughGrpc(client: object, propagation: Propagation): Stop | undefined {
  const seen = new WeakSet<object>();
  const take = (stub: Stub): Stub => {
    const address = hostInGrpcTarget(stub.getChannel().getTarget());
    if (!seen.has(stub) && propagation.reaches(address)) propagateThrough(stub);
    seen.add(stub);
    return stub;
  };
  // A provider may have asked for its service in its constructor.
  for (const stub of (read(client, 'clients') as Map<string, Stub> | undefined)?.values() ?? []) take(stub);
  return wrap(client, 'createClientByServiceName', (self, args, create) =>
    take(create.apply(self, args) as Stub),
  );
}

function propagateThrough(stub: Stub): void {
  const definitions = Object.values(stub.constructor.service ?? {});
  // A stream's limit ends at its first value, where a gRPC deadline would cut it off.
  const unary = new Set(
    definitions.filter((each) => !each.requestStream && !each.responseStream).map(({ path }) => path),
  );
  wrap(stub.getChannel(), 'createCall', (channel, args, createCall) => {
    const [path, deadline] = args as [string, Date | number];
    const { 'x-request-id': id, 'x-timeout-ms': leftMs } = Propagation.headers(
      unary.has(path) ? Infinity : 'event',
    );
    const given = leftMs
      ? args.with(1, Math.min(Number(deadline), Date.now() + Number(leftMs) + MARGIN_MS))
      : args;
    const call = createCall.apply(channel, given) as object;
    wrap(call, 'start', (self, [metadata, ...rest], start) => {
      // The app may use one object for many calls.
      const own = (metadata as Metadata).clone();
      if (id && own.get('x-request-id').length === 0) own.set('x-request-id', id);
      return start.call(self, own, ...rest);
    });
    return call;
  });
}
