// Nest's record of each provider. `ModulesContainer` is public, but what it holds is not.
import { types } from 'node:util';
import type { ModulesContainer } from '@nestjs/core';

/** The parts of Nest's `InstanceWrapper` that are read. */
export interface Registration {
  readonly instance: unknown;
  readonly metatype: unknown;
  readonly inject?: unknown;
  readonly isTransient: boolean;
  /** Which kind of enhancer it is, such as `'filter'`. */
  readonly subtype?: string;
  /** Nest keeps its first answer, so do not ask before the app has started. */
  isDependencyTreeStatic(): boolean;
}

type Group = 'providers' | 'controllers' | 'injectables' | 'middlewares';

export function registrationsIn(
  modules: ModulesContainer,
  groups: readonly Group[] = ['providers', 'controllers', 'injectables', 'middlewares'],
): Registration[] {
  return [...modules.values()].flatMap((module) =>
    groups.flatMap((group): Registration[] => [...module[group].values()]),
  );
}

/** The provider of this token in each module that has one. */
export function providersOf(
  modules: ModulesContainer,
  token: string | symbol | (abstract new (...args: never[]) => unknown),
): Registration[] {
  return [...modules.values()].flatMap(({ providers }) => providers.get(token) ?? []);
}

/** A factory's class is not known until it runs. */
export function classOf({ metatype, inject }: Registration): (abstract new () => unknown) | undefined {
  return typeof metatype === 'function' && !inject ? (metatype as abstract new () => unknown) : undefined;
}

/** Each provider, and each object that one holds in a field. No getter is run. */
export function objectsHeldIn(modules: ModulesContainer): Set<object> {
  const isPlain = (value: unknown): value is object => typeof value === 'object' && value !== null;
  const instances = registrationsIn(modules)
    .map(({ instance }) => instance)
    .filter(isPlain);
  const fields = instances
    .filter(
      (instance) => !types.isProxy(instance) && !Array.isArray(instance) && !ArrayBuffer.isView(instance),
    )
    .flatMap((instance) => Object.values(Object.getOwnPropertyDescriptors(instance)))
    .map(({ value }): unknown => value);
  return new Set([...instances, ...fields.filter(isPlain)]);
}
