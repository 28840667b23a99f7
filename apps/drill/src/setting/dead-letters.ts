import type { DeadLetters } from 'nestjs-breakwater/jobs';

/** Does what the manual asks of a person: discards each dead letter whose work was done, and replays the others. */
export async function settleDeadLetters(
  deadLetters: DeadLetters,
  wasDone: (input: number) => Promise<boolean>,
): Promise<{ inDoubt: number; deadWithoutDoubt: number }> {
  const letters = await deadLetters.list();
  for (const { id, input } of letters)
    await ((await wasDone(Number(input))) ? deadLetters.discard(id) : deadLetters.replay(id));
  const inDoubt = letters.filter(({ reason }) => reason === 'in-doubt').length;
  return { inDoubt, deadWithoutDoubt: letters.length - inDoubt };
}
