import { percentile } from '../../../libs/load/src/index.js';

const WARM_UP_ROUNDS = 3;

/** Taking turns spreads the machine's noise over all alike. The first rounds only warm up. */
export async function medianOfTurns<Player>(
  players: readonly Player[],
  rounds: number,
  play: (player: Player) => Promise<number>,
): Promise<number[]> {
  const scores = players.map((): number[] => []);
  for (let round = 0; round < WARM_UP_ROUNDS + rounds; round++)
    for (const [index, player] of players.entries()) scores[index]!.push(await play(player));
  return scores.map((own) => percentile(own.slice(WARM_UP_ROUNDS), 0.5));
}
