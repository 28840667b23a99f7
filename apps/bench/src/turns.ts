import { percentile } from '../../../libs/load/src/index.js';

/** Taking turns spreads the machine's noise over all alike. The first round only warms up. */
export async function medianOfTurns<Player>(
  players: readonly Player[],
  rounds: number,
  play: (player: Player) => Promise<number>,
): Promise<number[]> {
  const scores = players.map((): number[] => []);
  for (let round = 0; round <= rounds; round++)
    for (const [index, player] of players.entries()) scores[index]!.push(await play(player));
  return scores.map((own) => percentile(own.slice(1), 0.5));
}
