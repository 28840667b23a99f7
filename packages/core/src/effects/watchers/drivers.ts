import { loadPeer } from '../../process/load-peer.cjs';
import { isObject, read } from '../../errors/verdict/thrown-value.js';

/** The prototypes of a driver's classes, or none if the app does not have it. */
export function prototypesOf(driver: string, ...classes: string[]): object[] {
  const exported = loadPeer(driver);
  const prototypes = classes.map((name) => read(exported, name, 'prototype'));
  return prototypes.every(isObject) ? prototypes : [];
}
