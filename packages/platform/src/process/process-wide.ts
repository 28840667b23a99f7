// Everything that copies of this library share in one process is named here. The ESM and CommonJS builds of one
// version act as one library. A copy with another `SHARED_VERSION` has state and symbols of its own.

/** Raise this in each release that changes the shape of anything that is reached through a name below. */
const SHARED_VERSION = 1;

type StateName =
  | 'unopened-sockets'
  | 'async-context' // The one AsyncLocalStorage.
  | 'timers' // The timers that a rehearsal may fire early.
  | 'writes' // The counter that puts writes in order.
  | 'transactions' // The same for transactions.
  | 'dependencies' // The list of the systems that the process calls.
  | 'failures' // What is known of an error or attempt that has left its call.
  | 'unawaited-failures' // The errors of our own policies that nobody may be awaiting.
  | 'nested-waiters' // The nested calls that wait in a bulkhead's queue.
  | 'write-counts' // The writes to each stream that a method was given.
  | 'detached-promises' // The promises that no retry waits for.
  | 'abort-reasons' // The calls that aborted a signal, by its reason.
  | 'watchers' // The running watchers, so that nothing is patched twice.
  | 'protection' // The adapters of `protectClients`, and what they know of each server.
  | 'unwatched-runtimes' // The apps and policies that run with `watch: false`.
  | 'sessions' // The transaction state of SQL connections.
  | 'mongodb-sessions' // The same for MongoDB.
  | 'bindings' // The app that each instance belongs to.
  | 'interceptor-chain' // The patch of Nest's interceptors.
  | 'exception-rewrites' // The patch of Nest's exception handler.
  | 'acknowledging-channels' // The RabbitMQ channels that deliver again.
  | 'propagations'; // The `propagate` setting of each controller's app.

/** Keys of properties and metadata on sockets and Nest's objects, and topics of notes between nested calls. */
type SymbolName =
  | 'address'
  | 'intended-options'
  | 'known-socket'
  | 'kafka-producer'
  | 'channels'
  | 'methods'
  | 'class-declarations'
  | 'binder'
  | 'identity'
  | 'exchange'
  | 'detached-request'
  | 'handler'
  | 'arrange'
  | 'rank'
  | 'enhancer'
  | 'provenance'
  | 'would-answer'
  | 'fails-fast'
  | 'request-limits';

/** These mark public classes or hold options as the user wrote them, which no version may overlook. */
type StableSymbolName =
  | `${string}Exception`
  | 'ConfigurationError'
  | 'stands-for'
  | 'consumer'
  | 'idempotent'
  | 'route-limits'
  | 'metrics-exporter';

const SLOT = Symbol.for(`nestjs-breakwater.v${SHARED_VERSION}`);

function createSlot(): () => Map<StateName, unknown> {
  const states = new Map<StateName, unknown>();
  // Behind a function, because Jest empties the objects that it finds on the global.
  return () => states;
}

const states = ((globalThis as { [SLOT]?: ReturnType<typeof createSlot> })[SLOT] ??= createSlot())();

/** The one value of this name in the process. Only the module that defines the value may name it. */
export function processWide<Value>(name: StateName, create: () => Value): Value {
  if (!states.has(name)) states.set(name, create());
  return states.get(name) as Value;
}

/** The key of a symbol that the copies of this version share. Use it as `Symbol.for(sharedKey(name))`. */
export const sharedKey = (name: SymbolName): string => `nestjs-breakwater.v${SHARED_VERSION}.${name}`;

/** The key of a symbol or property that all versions share. */
export const stableKey = (name: StableSymbolName): string => `nestjs-breakwater.${name}`;
