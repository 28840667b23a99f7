// The guarded methods of each prototype, which are kept as its metadata.
import 'reflect-metadata';
import { sharedKey } from '../../../platform/src/internal.js';
import type { GuardedMethod } from './guarded-method.js';

const GUARDED_METHODS = Symbol.for(sharedKey('methods'));

export function declaredOn(host: object): GuardedMethod[] {
  return (Reflect.getOwnMetadata(GUARDED_METHODS, host) as GuardedMethod[] | undefined) ?? [];
}

export function register(method: GuardedMethod): void {
  Reflect.defineMetadata(GUARDED_METHODS, [...declaredOn(method.host), method], method.host);
}

/** Every guarded method that an object has or inherits. */
export function guardedMethodsOf(object: object): GuardedMethod[] {
  const prototype = Object.getPrototypeOf(object) as object | null;
  return [...declaredOn(object), ...(prototype ? guardedMethodsOf(prototype) : [])];
}
