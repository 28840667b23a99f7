import type { Incident } from './incidents.js';
import { play, type Score } from './play.js';

export const RATES = [1, 20, 200];

/** Few calls leave much to chance, so a low rate is played more often. */
export async function meanScore(subject: string, incident: Incident, perSecond: number): Promise<Score> {
  const rounds = Math.ceil(40 / perSecond);
  let [good, load] = [0, 0];
  for (let seed = 1; seed <= rounds; seed++) {
    const score = await play(subject, incident, perSecond, seed);
    good += score.good / rounds;
    load += score.load / rounds;
  }
  return { good, load };
}
