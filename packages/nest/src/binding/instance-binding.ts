// How an instance finds its app. Nest injects an optional property into every class with a guarded
// method, whatever its scope; the property's setter notes the app.
import { Inject, Logger, Optional } from '@nestjs/common';
import { createRuntime } from '../../../core/src/internal.js';
import { isObject, processWide, sharedKey } from '../../../platform/src/internal.js';
import { startWatchers } from '../../../watchers/src/internal.js';
import { LOG_CONTEXT } from '../log/log-context.js';
import { Binding } from './binding.js';
import { identityOf, makeIdentifiable, pinIdentity } from './identity.js';

/** Both the injection token and the property. */
export const BINDER = Symbol.for(sharedKey('binder'));

/** Gives an instance the state that it has in one app. */
export interface BindingSource {
  readonly [BINDER]: true;
  bindingFor(instance: object): Binding;
}

const bindings = processWide('bindings', () => new WeakMap<object, Binding>());

export function makeBindable(host: object): void {
  if (typeof host === 'function') return;
  makeIdentifiable(host);
  Object.defineProperty(host, BINDER, { configurable: true, set: setBinder });
  Inject(BINDER)(host, BINDER);
  Optional()(host, BINDER);
}

function setBinder(this: object, source: Partial<BindingSource> | undefined): void {
  // A testing module's `useMocker` injects a stand-in.
  if (source?.[BINDER] === true) bind(this, source as BindingSource);
}

export function bind(instance: object, source: BindingSource): Binding {
  const identity = pinIdentity(instance);
  const binding = source.bindingFor(identity);
  bindings.set(identity, binding);
  return binding;
}

/** An instance that no app has claimed gets state of its own. */
export function bindingOf(self: unknown, host: object): Binding {
  const owner = isObject(self) ? identityOf(self) : host;
  let binding = bindings.get(owner);
  if (!binding)
    bindings.set(
      owner,
      (binding = new Binding(
        createRuntime(new Logger(LOG_CONTEXT), { hasNoApp: true }, startWatchers),
        owner,
        false,
      )),
    );
  return binding;
}
